mkdir -p "$HOME/site"
cp index.txt serve.mjs "$HOME/site"
cd "$HOME/site"
if ! kill -0 "$(cat pid 2>/dev/null)" 2>/dev/null; then
  rm -f port
  nohup "$VAR_NODE" serve.mjs >log 2>&1 &
  echo $! >pid
fi
