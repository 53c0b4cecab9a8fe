//! A certificate authority, and certificates for 127.0.0.1 that it has signed.

use std::process::Command;

use super::{Folder, run};

/// It holds `ca.pem`, `cert.pem` and `key.pem`.
pub fn issue() -> Folder {
    let folder = Folder::with(&[]);
    let openssl = |arguments: &str| {
        let request = "req -x509 -newkey rsa:2048 -nodes -days 1".split(' ');
        run(Command::new("openssl")
            .current_dir(folder.path(""))
            .args(request)
            .args(arguments.split(' ')))
    };
    openssl("-subj /CN=authority -keyout ca.key -out ca.pem");
    openssl(
        "-subj /CN=server -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
    );
    folder
}
