//! A second policy decides beside the live one. Its answer is compared, recorded and not acted on.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::Gateway;
use super::routing::{self, Answer};
use super::snapshot::{Installed, Routing};
use crate::a2a::part::Part;
use crate::policy::{Action, Decision, Question, RefusalKind};
use crate::store::{self, Shadow};

/// Each waiting shadow holds its message in memory. Beyond this many, shadows are skipped.
static WAITING: Semaphore = Semaphore::const_new(256);

/// So few run at once that even a looping shadow leaves the live policies their processors.
static RUNNING: Semaphore = Semaphore::const_new(2);

pub struct Shadowing {
    policy: String,
    /// None if it was skipped.
    difference: Option<JoinHandle<String>>,
}

/// As much of an answer as two policies can disagree on.
#[derive(PartialEq)]
enum Gist {
    /// For each part, the action's name and what it says.
    Forward(Vec<(&'static str, Vec<u8>)>),
    Reject(RefusalKind),
    Failed,
}

pub fn start(
    shadow: &Installed,
    routing: &Routing,
    question: &Arc<Question>,
    live: &Answer,
) -> Shadowing {
    let difference = WAITING.try_acquire().ok().map(|place| {
        let (installed, transcoders) = (shadow.clone(), routing.transcoders.clone());
        let (question, live) = (question.clone(), gist(live));
        shadow.version.spawn_aside(async move {
            let (_place, _turn) = (place, RUNNING.acquire().await);
            let answer = routing::ask(&installed, &transcoders, &question).await;
            difference(&question.message.parts, &live, &gist(&answer))
        })
    });
    Shadowing { policy: shadow.version.label.clone(), difference }
}

impl Shadowing {
    pub fn log_when_decided(self, mut decision: store::Decision, gateway: Arc<Gateway>) {
        tokio::spawn(async move {
            let difference = match self.difference {
                Some(difference) => difference.await.ok(),
                None => None,
            };
            decision.shadow = Some(Shadow { policy: self.policy, difference });
            gateway.store.decisions.append(decision);
        });
    }
}

fn gist(answer: &Answer) -> Gist {
    match answer {
        Ok(Decision::Forward(plan)) => {
            Gist::Forward(Vec::from_iter(plan.actions.iter().map(|action| {
                let detail = match action {
                    Action::Native | Action::Omit => Vec::new(),
                    Action::Transcode(with) => with.name.clone().into(),
                    Action::Replace(text) => text.clone().into(),
                    Action::Rewrite(parts) => parts.iter().flat_map(Part::json).collect(),
                };
                (action.name(), detail)
            })))
        }
        Ok(Decision::Reject(refusal)) => Gist::Reject(refusal.kind),
        Err(_) => Gist::Failed,
    }
}

/// From the live answer to the shadow's, in words that hold none of the message.
fn difference(parts: &[Part], live: &Gist, shadow: &Gist) -> String {
    let (Gist::Forward(live), Gist::Forward(shadow)) = (live, shadow) else {
        let name = |gist: &Gist| match gist {
            Gist::Forward(_) => "forwarded",
            Gist::Reject(RefusalKind::Content) => "refused for its content",
            Gist::Reject(RefusalKind::Forbidden) => "refused as forbidden",
            Gist::Reject(RefusalKind::Overloaded) => "refused for overload",
            Gist::Failed => "failed",
        };
        return if live == shadow {
            String::new()
        } else {
            format!("{} → {}", name(live), name(shadow))
        };
    };
    let changed =
        parts.iter().zip(live.iter().zip(shadow)).filter(|(_, (live, shadow))| live != shadow);
    let changes = changed.map(|(part, ((live, _), (shadow, _)))| {
        format!(
            "{}: {live} → {shadow}{}",
            part.modality,
            if live == shadow { " differently" } else { "" }
        )
    });
    Vec::from_iter(changes.collect::<BTreeSet<_>>()).join("; ")
}
