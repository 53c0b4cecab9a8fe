//! Masks card numbers, names, addresses and other personal data in a message's parts, files and fields.

mod address;
mod card;
mod conversation;
mod email;
mod fields;
mod files;
mod find;
mod iban;
mod ip;
mod json;
mod label;
mod ledger;
mod lists;
mod mask;
mod misread;
mod names;
mod numbers;
mod parts;
mod phone;
mod settings;
mod ssn;
mod tail;
mod unfinished;
mod values;
mod view;
mod words;

use conversation::Conversation;
use exports::modalgate::policy::router::{Decision, Guest, Request};
use ledger::Ledger;
use mask::Masker;
use modalgate::policy::host::{self, Stage};
use modalgate::policy::types::{Plan, Refusal, RefusalKind};
use names::Names;
use parts::Parts;
use policy_heap as _;
use serde_json::json;
use settings::Settings;

wit_bindgen::generate!({ path: "../../wit", world: "policy" });
export!(Redact);

struct Redact;

impl Guest for Redact {
    fn validate(settings: String) -> Result<(), String> {
        Settings::read(&settings).map(drop)
    }

    fn route(request: Request, settings: String) -> Decision {
        let settings = Settings::read(&settings).expect("the host validated the settings");
        match decide(&request, &settings, host::current_stage()) {
            Ok(plan) => Decision::Forward(plan),
            Err(message) => Decision::Reject(Refusal { kind: RefusalKind::Content, message }),
        }
    }
}

fn decide(request: &Request, settings: &Settings, stage: Stage) -> Result<Plan, String> {
    let plan = |names: &Names, ledger: &mut Ledger| {
        let mut masker = Masker::new(settings, names, ledger);
        let Parts { actions, masks, release } =
            parts::mask(request, stage, settings.files, &mut masker)?;
        let (fields, release) = (fields::mask(&actions, &masks, &mut masker), json!(release));
        let options =
            format!(r#"{{"fields":{fields},"mask":{},"release":{release}}}"#, json!(masks));
        Ok::<_, String>(Plan {
            agent: 0,
            actions,
            reason: masker.summary(),
            options: Some(options),
        })
    };
    let mut names = Names::default();
    if settings.needs_names() {
        // A first pass lists the texts, so that the recognizer is asked only once.
        plan(&names, &mut Ledger::Off)?;
        names.recognize()?;
    }
    if !settings.restore || !conversation::has_one(request, stage) {
        return plan(&names, &mut Ledger::Off);
    }

    let conversation = Conversation::of(request, settings.remember_seconds());
    if stage == Stage::Reply {
        conversation.adopt_request();
        let mut ledger = Ledger::Unread { has_placeholder: false };
        let masked = plan(&names, &mut ledger)?;
        return match ledger {
            Ledger::Unread { has_placeholder: true } => {
                plan(&names, &mut Ledger::Restoring(conversation.read().unwrap_or_default().1))
            }
            _ => Ok(masked),
        };
    }
    // A number that is not kept, or is given without knowing the others, could later stand for another value.
    let numbered = conversation.read().and_then(|(name, values)| {
        names.add_known(values.people());
        let mut ledger = Ledger::Numbering(values);
        let numbered = plan(&names, &mut ledger);
        conversation.keep(name, &ledger).map(|()| numbered)
    });
    numbered.unwrap_or_else(|why| {
        let plan = plan(&names, &mut Ledger::Off)?;
        Ok(Plan {
            reason: format!("{}; nothing will be restored, since {why}", plan.reason),
            ..plan
        })
    })
}
