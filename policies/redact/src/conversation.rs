//! Finds a conversation's values in the policy's state, and keeps them there.
//!
//! They are stored under the id of the request that brought the first. Contexts and tasks point to that
//! id, since a first message has neither, and an agent may give a conversation several.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::json;

use crate::ledger::{Ledger, Values};
use crate::modalgate::policy::host;
use crate::modalgate::policy::types::Request;

/// How long after a message its reply may begin.
const REQUEST_SECONDS: u32 = 6 * 3600;

pub struct Conversation {
    request: String,
    /// The keys of its task and its context, as far as they are known. Each is for one route and one caller alone.
    pointers: Vec<String>,
    seconds: u32,
}

/// A consultation is no part of the caller's conversation, and neither are the fields of a call with no message.
pub fn has_one(request: &Request, stage: host::Stage) -> bool {
    let is_message = request.parts.iter().any(|part| part.size != Some(0));
    (is_message || stage == host::Stage::Reply)
        && host::metadata("modalgate.consultation").is_none()
}

impl Conversation {
    pub fn of(request: &Request, seconds: u32) -> Self {
        let ids = [("task", host::task_id()), ("context", request.context_id.clone())];
        let route = host::metadata("modalgate.route");
        let known =
            ids.into_iter().filter_map(|(kind, id)| Some((kind, id.filter(|it| !it.is_empty())?)));
        let pointers = known
            .map(|(kind, id)| format!("{kind} {}", json!([route, request.caller, id])))
            .collect();
        Self {
            request: host::metadata("modalgate.request_id").unwrap_or_default(),
            pointers,
            seconds,
        }
    }

    /// The name that its values are stored under, and those so far.
    pub fn read(&self) -> Result<(String, Values), String> {
        // Another replica may have had the last message.
        let is_current = self.pointers.is_empty()
            || host::metadata("modalgate.synced").is_some_and(|it| it == "true");
        let own = host::state_get(&self.request_key());
        let name = own.or_else(|| self.pointers.iter().find_map(|it| host::state_get(it)));
        if !is_current && host::current_stage() != host::Stage::Reply {
            return Err("the store is down".into());
        }
        let values = name.as_ref().and_then(|name| host::state_get(&format!("values {name}")));
        Ok((
            name.unwrap_or_else(|| self.request.clone()),
            values
                .as_deref()
                .map_or_else(|| Values::after(self.unused_numbers()), Values::from_json),
        ))
    }

    /// A task whose values are not found may hold placeholders from before, which must not get new values.
    fn unused_numbers(&self) -> usize {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.request);
        if host::current_stage() != host::Stage::Reply && host::continues_task() {
            100 * (10 + hash as usize % 990)
        } else {
            0
        }
    }

    /// Each message starts their time afresh.
    pub fn keep(&self, name: String, ledger: &Ledger) -> Result<(), String> {
        let Ledger::Numbering(values) = ledger else { return Ok(()) };
        let Some(json) = values.to_json() else { return Ok(()) };
        host::state_set_secret(&format!("values {name}"), &json, self.seconds)?;
        host::state_set_secret(&self.request_key(), &name, REQUEST_SECONDS)?;
        self.pointers
            .iter()
            .try_for_each(|pointer| host::state_set_secret(pointer, &name, self.seconds))
    }

    /// At a reply, makes its task and its context point to the values of the message that it answers.
    pub fn adopt_request(&self) {
        let Some(name) = host::state_get(&self.request_key()) else { return };
        for pointer in self.pointers.iter().filter(|it| host::state_get(it).as_ref() != Some(&name))
        {
            // If there is no room, later calls keep their placeholders.
            let _ = host::state_set_secret(pointer, &name, self.seconds);
        }
    }

    fn request_key(&self) -> String {
        format!("request {}", self.request)
    }
}
