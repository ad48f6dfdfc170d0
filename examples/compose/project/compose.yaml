name: visits

services:
  web:
    build: web
    ports: ["8080:80"]
    depends_on: [counter]
    restart: unless-stopped

  counter:
    image: busybox
    command: httpd -f -h /srv
    volumes: ["./counter:/srv:ro"]
    restart: unless-stopped
