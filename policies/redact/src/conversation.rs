//! Finds a conversation's values in the policy's state, and keeps them there.
//!
//! They are stored under the id of the request that brought the first. Contexts and tasks point to that
//! id, since a first message has neither, and an agent may give a conversation several.

use serde_json::json;

use crate::ledger::{Ledger, Values};
use crate::modalgate::policy::host;
use crate::modalgate::policy::types::Request;

/// How long after a message its reply may begin.
const REQUEST_SECONDS: u32 = 6 * 3600;

pub struct Conversation {
    request: String,
    /// The keys of its task and its context, as far as they are known. Each is for one caller alone.
    pointers: Vec<String>,
    seconds: u32,
}

impl Conversation {
    pub fn of(request: &Request, seconds: u32) -> Self {
        let ids = [("task", host::task_id()), ("context", request.context_id.clone())];
        let known =
            ids.into_iter().filter_map(|(kind, id)| Some((kind, id.filter(|it| !it.is_empty())?)));
        let pointers =
            known.map(|(kind, id)| format!("{kind} {}", json!([request.caller, id]))).collect();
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
            values.as_deref().map(Values::from_json).unwrap_or_default(),
        ))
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
