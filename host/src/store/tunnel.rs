//! Carries the driver's connections to PostgreSQL over TLS that trusts only `sslrootcert`, as libpq's does.
//!
//! The driver always trusts the system's CAs too, so it talks to a private socket instead.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::config::Verification;

/// By then the driver has given up too.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The protocol's `SSLRequest`: its length, and its code.
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

pub struct Tunnel {
    /// For the driver.
    pub url: Url,
    _folder: TempDir,
    _listener: AbortOnDropHandle<()>,
}

impl Tunnel {
    pub fn open(url: &Url, server: &Verification) -> Result<Self> {
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
        let folder =
            folder.context("cannot make a temporary directory, which sslrootcert needs")?;
        let listener =
            UnixListener::bind(folder.path().join(format!(".s.PGSQL.{}", server.address.1)))?;
        let (mut url, server) = (url.clone(), Arc::new(server.clone()));
        let socket = folder.path().to_string_lossy();
        url.query_pairs_mut().append_pair("host", &socket).append_pair("sslmode", "disable");
        let listening = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((driver, _)) => drop(tokio::spawn(relay(driver, server.clone()))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Ok(Self { url, _folder: folder, _listener: AbortOnDropHandle::new(listening) })
    }
}

async fn relay(mut driver: UnixStream, server: Arc<Verification>) -> std::io::Result<()> {
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, connect(&server)).await?;
    match connected {
        Ok(mut stream) => tokio::io::copy_bidirectional(&mut driver, &mut stream).await.map(drop),
        // As the server's `ErrorResponse`, so that the driver reports the cause.
        Err(error) => {
            let fields = format!("SFATAL\0VFATAL\0C08001\0M{error:#}\0\0");
            let length = (fields.len() as u32 + 4).to_be_bytes();
            driver.write_all(&[b"E", &length[..], fields.as_bytes()].concat()).await?;
            tokio::io::copy(&mut driver, &mut tokio::io::sink()).await.map(drop)
        }
    }
}

async fn connect(server: &Verification) -> Result<TlsStream<TcpStream>> {
    let mut stream = TcpStream::connect(&server.address).await.context("cannot connect")?;
    stream.set_nodelay(true)?;
    stream.write_all(&TLS_REQUEST).await?;
    ensure!(stream.read_u8().await? == b'S', "the server does not offer TLS");
    let (connector, name) =
        (TlsConnector::from(Arc::new(server.client()?)), server.host.clone().try_into()?);
    connector.connect(name, stream).await.context("cannot verify the server against sslrootcert")
}
