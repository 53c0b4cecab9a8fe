//! `policy publish`.

use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;

use super::component::Target;
use crate::authoring;
use crate::cli::output::{say, say_json};
use crate::config::Reference;
use crate::registry::{self, Repository};

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// Such as oci://registry.example.com/policies/triage:stable. Credentials are those of `docker login`
    reference: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(Options { target, reference, json }: Options) -> Result<()> {
    // Parsed here, since clap's own error would repeat a password that it holds.
    let reference: Reference = reference.parse().map_err(anyhow::Error::msg)?;
    ensure!(reference.digest.is_none(), "publish under a tag, since the registry gives the digest");
    let component = target.read()?;
    let policy = component.compile(&authoring::sandbox()?)?;
    // So that a job which is run again gives the same manifest, as a tag that cannot move requires.
    let built = component.file.metadata().and_then(|it| it.modified()).unwrap_or(UNIX_EPOCH);
    let publish = async {
        let mut repository = Repository::open(&reference).await?;
        registry::publish(
            &mut repository,
            reference.version(),
            &policy,
            component.bytes.into(),
            built.max(UNIX_EPOCH),
        )
        .await
    };
    let manifest = publish.await.with_context(|| format!("cannot publish to {reference}"))?;
    let pinned = Reference { digest: Some(manifest), ..reference.clone() }.to_string();
    if json {
        let (name, reference) = (component.name, reference.to_string());
        say_json(&json!({
            "name": name,
            "digest": policy.digest(),
            "sha256": policy.sha256,
            "reference": reference,
            "pinned": pinned,
        }));
    } else {
        say(format!(
            "{} is published as {pinned}\n\nA proxy follows the tag with:\n\n    [policies.sources]\n    {} = \"{reference}\"",
            policy.label,
            if component.name.contains('.') {
                format!("{:?}", component.name)
            } else {
                component.name
            },
        ));
    }
    Ok(())
}
