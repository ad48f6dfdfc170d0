FROM busybox
COPY cgi-bin /srv/cgi-bin
RUN chmod +x /srv/cgi-bin/*
CMD ["httpd", "-f", "-h", "/srv"]
