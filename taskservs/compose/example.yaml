# The project that `provisioning taskserv test compose` runs.
services:
  web:
    image: ${IMAGE:-docker.io/nginxinc/nginx-unprivileged:stable-alpine}
    environment: { PORT: '8080' }
    restart: always
