#!/bin/sh
# Counts its requests. The count is only in the container's memory.
printf 'Content-Type: text/plain\r\n\r\n'
echo >>/dev/shm/visits
wc -l </dev/shm/visits
