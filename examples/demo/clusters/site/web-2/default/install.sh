echo "This line is from its own folder." >>"$HOME/site/index.txt"
