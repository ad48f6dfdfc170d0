#!/bin/sh
# Greets a visitor with the number that the other service gives.
printf 'Content-Type: text/plain\r\n\r\n'
echo "You are visitor $(wget -qO- http://counter/)."
