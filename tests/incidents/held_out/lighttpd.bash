# Incidents in lighttpd, whose one loop serves every client.

incident lighttpd_password 'The loop checks a password against a costly bcrypt hash' running \
    '\bcrypt(_r|_rn)?\b|libcrypt\.|mod_authn_file'
lighttpd_password() {
    perl -e 'print "admin:", crypt("secret", q($2b$13$) . "." x 22), "\n"' >users
    echo ok >./admin
    serve_lighttpd 'server.modules = ("mod_auth", "mod_authn_file")' 'auth.backend = "htpasswd"' \
        "auth.backend.htpasswd.userfile = \"$SCRATCH/users\"" \
        'auth.require = ("/admin" => ("method" => "basic", "realm" => "shop", "require" => "valid-user"))'
    strike get /admin --user admin:secret
}
