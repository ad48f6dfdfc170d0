image: {repository: example.com/ramet}
database: {secret: ramet}
masterKey: {secret: ramet}
store: {url: "s3://bucket/fleet"}
