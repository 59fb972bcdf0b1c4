version: 1.0.0
description: Serves one page over HTTP
vars:
  node: { type: string }
health:
  - { file: ~/site/port, interval: 100ms }
