# "npm run demo" runs this: three local servers, each of which serves a page on a free port.
name: demo
defaults_servers:
  provider: local
  clusters: [site]
clusters:
  site:
    vars:
      node: ${{ env.DEMO_NODE }} # the path of Node.js, which serves the page
servers:
  - hostname: web-1
  - hostname: web-2 # has a script of its own: clusters/site/web-2
  - hostname: web-3
