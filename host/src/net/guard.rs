//! Which addresses a caller's URL may lead to.
//!
//! Names are checked as they resolve, so the address that was checked is the one connected to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use reqwest::Client;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::outbound;

/// IANA's special-purpose ranges, multicast, and the address of Azure's host agent.
const NOT_PUBLIC_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// Makes requests to URLs that callers have chosen.
pub struct GuardedClient {
    guard: Arc<Guard>,
    /// Made on first use, since it reads the system's certificates.
    client: OnceCell<Client>,
}

impl GuardedClient {
    pub fn new(hosts: &[String]) -> Self {
        Self { guard: Guard::new(hosts).into(), client: OnceCell::new() }
    }

    /// It follows no redirect.
    pub async fn for_url(&self, url: &Url) -> Result<&Client, String> {
        self.guard.check_url(url)?;
        // A proxy from the environment would resolve names itself, out of the guard's sight.
        let build = || async {
            let client = outbound::client().no_proxy().dns_resolver(self.guard.clone());
            client.build().map_err(outbound::cause)
        };
        self.client.get_or_try_init(build).await
    }

    /// Says now whether a later request would be refused. A name that does not resolve may do so by then.
    pub async fn check(&self, url: &Url) -> Result<(), String> {
        self.guard.check_url(url)?;
        let Some(name) = url.domain() else { return Ok(()) };
        let found = tokio::net::lookup_host((name, 0)).await;
        found.map_or(Ok(()), |found| self.guard.allowed(name, found).map(drop))
    }
}

#[derive(Clone)]
struct Guard {
    /// `limits.fetch_hosts`.
    listed: Vec<Host>,
}

impl Guard {
    fn new(hosts: &[String]) -> Self {
        let parse =
            |host: &String| host.parse().map(Host::Ipv6).or_else(|_| Host::parse(host)).ok();
        Self { listed: hosts.iter().filter_map(parse).collect() }
    }

    /// Checks all that can be known before a name is resolved.
    fn check_url(&self, url: &Url) -> Result<(), String> {
        match url.host() {
            _ if !["http", "https"].contains(&url.scheme()) => {
                Err("the scheme must be http or https".into())
            }
            Some(Host::Ipv4(address)) if !self.allows(address.into()) => Err(refusal(address)),
            Some(Host::Ipv6(address)) if !self.allows(address.into()) => Err(refusal(address)),
            _ => Ok(()),
        }
    }

    fn allows(&self, address: IpAddr) -> bool {
        match address {
            IpAddr::V4(address) => {
                is_public_v4(address) || self.listed.contains(&Host::Ipv4(address))
            }
            IpAddr::V6(address) => {
                is_public_v6(address) || self.listed.contains(&Host::Ipv6(address))
            }
        }
    }

    fn allowed(
        &self,
        name: &str,
        found: impl Iterator<Item = SocketAddr>,
    ) -> Result<Vec<SocketAddr>, String> {
        let listed = self.listed.contains(&Host::Domain(name.to_owned()));
        let allowed: Vec<SocketAddr> = found.filter(|it| listed || self.allows(it.ip())).collect();
        if allowed.is_empty() { Err(refusal(name)) } else { Ok(allowed) }
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            Ok(Box::new(guard.allowed(name.as_str(), found)?.into_iter()) as Addrs)
        })
    }
}

fn refusal(host: impl std::fmt::Display) -> String {
    format!("{host} is not a public address, and is not in limits.fetch_hosts")
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let within = |&(network, bits): &([u8; 4], u32)| {
        (address.to_bits() ^ u32::from_be_bytes(network)).leading_zeros() >= bits
    };
    !NOT_PUBLIC_V4.iter().any(within)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // IPv4 addresses, mapped or behind NAT64.
        [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
            is_public_v4(Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        // Tunnels (Teredo, 6to4) and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x2002 | 0x3fff, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(guard: &Guard, url: &str) -> bool {
        guard.check_url(&url.parse().unwrap()).is_ok()
    }

    #[test]
    fn private_addresses_are_refused_in_every_spelling() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0177.0.0.1 0.0.0.0 10.1.2.3 172.31.255.255 \
            192.168.0.1 169.254.169.254 100.100.100.200 198.19.0.1 224.0.0.1 255.255.255.255 [::1] [::] \
            [::ffff:127.0.0.1] [::10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [fd00:ec2::254] [fe80::1] [ff02::1]";
        for host in hosts.split_whitespace() {
            assert!(!passes(&Guard::new(&[]), &format!("http://{host}/a.wav")), "{host}");
        }
    }

    #[test]
    fn addresses_just_outside_the_private_ranges_pass() {
        for host in [
            "11.0.0.1",
            "172.32.0.1",
            "100.128.0.1",
            "223.255.255.1",
            "[2a00::1]",
            "[::ffff:11.0.0.1]",
        ] {
            assert!(passes(&Guard::new(&[]), &format!("https://{host}/a.wav")), "{host}");
        }
    }

    #[test]
    fn only_http_is_fetched() {
        for url in ["file:///etc/passwd", "ftp://example.com/a", "data:audio/wav;base64,AAAA"] {
            assert!(!passes(&Guard::new(&[]), url), "{url}");
        }
    }

    #[test]
    fn a_name_keeps_only_its_public_addresses_unless_it_is_listed() {
        let guard = Guard::new(&["Files.Internal".into(), "::1".into()]);
        let found: [SocketAddr; 2] = ["10.0.0.1:0".parse().unwrap(), "11.0.0.1:0".parse().unwrap()];
        assert_eq!(guard.allowed("example.com", found.into_iter()).unwrap(), found[1..]);
        assert!(guard.allowed("example.com", found[..1].iter().copied()).is_err());
        assert_eq!(guard.allowed("files.internal", found.into_iter()).unwrap(), found);
        assert!(passes(&guard, "http://[::1]/a.wav"));
    }
}
