//! Names of agents, policies and experiments, and pins: `NAME@DIGEST`.

use anyhow::{Result, ensure};

/// Names go into paths, headers and metric labels unescaped.
pub fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    ensure!(
        (1..=64).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with('.'),
        "{name:?} is not a usable name; use up to 64 of the letters a-z and A-Z, digits, `-`, `_` and `.`"
    );
    Ok(())
}

pub fn check_digest(digest: &str) -> Result<()> {
    ensure!(
        (12..=64).contains(&digest.len())
            && digest.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f')),
        "{digest:?} is not a digest; give 12 to 64 lower-case hex digits, as `modalgate policy list` shows them"
    );
    Ok(())
}

/// A policy's name, and the digest that it is pinned to.
pub fn unpinned(policy: &str) -> (&str, Option<&str>) {
    policy.split_once('@').map_or((policy, None), |(name, digest)| (name, Some(digest)))
}

pub fn check_policy(policy: &str) -> Result<()> {
    let (name, digest) = unpinned(policy);
    check_name(name).and(digest.map_or(Ok(()), check_digest))
}
