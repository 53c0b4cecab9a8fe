//! Requests.

use bytes::Bytes;

use super::content::PART;
use super::direction::{Direction, Result, set_all_aside};
use super::rest03;
use super::translator::Translator;
use crate::a2a::call::Call;
use crate::a2a::json::{Json, Object, TranslateError};
use crate::a2a::protocol::{Generation, Method, Protocol};
use crate::a2a::push::PushConfig;
use crate::a2a::rest::Request;
use crate::a2a::splice::Written;

impl Translator {
    /// `parts` stand in place of the message's own.
    pub fn request(&mut self, call: &Call, parts: Vec<Written>) -> Result<Request> {
        let direction = Direction { from: self.caller.protocol, to: self.agent };
        let name = call.method.name_in(direction.from).unwrap_or(call.method.name());
        if call.method.name_in(direction.to).is_none() {
            return Err(direction.no_place(name));
        }
        let parts = super::parts(parts, direction.to)?;
        let params = self.params(direction, call, parts).map_err(|error| error.within("params"))?;
        self.wrap(call.method, params)
    }

    /// Asks for the task that this exchange is about.
    pub fn get(&self) -> Result<Request> {
        let mut params = Object::default();
        params.set("id", self.ids.task.clone());
        params.set("historyLength", self.history_length.clone());
        self.wrap(Method::Get, params)
    }

    fn params(&mut self, direction: Direction, call: &Call, parts: Vec<Bytes>) -> Result<Object> {
        let mut params = Object::parse(&call.params)?;
        if !direction.keeps_shapes() {
            if let Some(stray) = call.stray {
                return Err(TranslateError::new(
                    stray,
                    format!("is not a field of {}", direction.from),
                ));
            }
            match call.method {
                Method::Send | Method::Stream => self.send(direction, &mut params)?,
                Method::ExtendedCard => {}
                method if method.is_push() => params = self.about_push(direction, params)?,
                _ => self.about_task(direction, &mut params)?,
            }
            let none_wanted = self.history_length.as_ref().and_then(Json::read) == Some(0);
            self.replying.omits_history = none_wanted;
            params = Object::parse(&direction.checked(params)?)?;
        }
        // A part that a policy has written in 1.0 keeps the members of the one that it stands for.
        let written = |part: Bytes| {
            if direction.keeps_shapes() || !direction.to.is_current() {
                return Ok(part.into());
            }
            let mut part = Object::parse(&part)?;
            direction.set_unknown_aside(&mut part, PART).map(|()| Json::from(part))
        };
        params.edit("message", |message| {
            message
                .put("parts", Json::Array(parts.into_iter().map(written).collect::<Result<_>>()?));
            Ok(())
        })?;
        Ok(params)
    }

    fn send(&mut self, direction: Direction, params: &mut Object) -> Result<()> {
        let (ids, push) = (&self.ids, PushConfig::take_from_message(params)?);
        params.edit("message", |message| {
            message.take("parts");
            message.set("taskId", ids.task.clone());
            message.set("contextId", ids.context.clone());
            direction.message(message, || uuid::Uuid::new_v4().to_string())
        })?;
        params.set("id", ids.task.clone().filter(|_| direction.to.is_01()));
        params.set("sessionId", ids.context.clone().filter(|_| direction.to.is_01()));

        let mut options = params.take_object("configuration")?.unwrap_or_default();
        if direction.from.is_01() {
            for key in ["historyLength", "acceptedOutputModes"] {
                options.set(key, params.take(key));
            }
        }
        self.history_length = options.take("historyLength").map(Json::unquoted);
        if direction.to.is_01() {
            params.set(
                "acceptedOutputModes",
                options.take("acceptedOutputModes").filter(|it| !it.is_empty()),
            );
        }
        self.configure(direction, &mut options).map_err(|error| error.within("configuration"))?;
        match direction.to.is_01() {
            true => params.set("historyLength", self.history_length.clone()),
            false => {
                options.set("historyLength", self.history_length.clone());
                let known = ["acceptedOutputModes", "historyLength", "returnImmediately"];
                set_all_aside(params, direction.unknown(&mut options, &known))?;
                direction.set_unknown_aside(params, &["message"])?;
                params.put("configuration", options);
            }
        }
        push.map_or(Ok(()), |it| it.put_in_message(params, direction.to))
    }

    fn configure(&mut self, direction: Direction, options: &mut Object) -> Result<()> {
        // Each generation ignores the other's switch, and waits unless it is told not to.
        let (blocking, at_once) =
            (options.take_flag("blocking")?, options.take_flag("returnImmediately")?);
        let (switch, hurries) = match direction.from.is_current() {
            true => ("returnImmediately", at_once == Some(true)),
            false => ("blocking", blocking == Some(false)),
        };
        self.waits = self.method == Method::Send && !hurries;
        match direction.to.generation() {
            Generation::V1 => options.set("returnImmediately", hurries.then_some(true)),
            Generation::V03 => {
                options.put("blocking", !hurries);
                // Required before 0.2.6.
                let modes = options.take("acceptedOutputModes");
                options.put("acceptedOutputModes", modes.unwrap_or(Json::Array(Vec::new())));
            }
            // A stream never waits, so there the switch says nothing.
            Generation::V01 if hurries && self.method == Method::Send => {
                return Err(direction.no_place(switch));
            }
            Generation::V01 => {
                return options.first_key().map_or(Ok(()), |key| Err(direction.no_place(key)));
            }
        }
        Ok(())
    }

    fn about_task(&mut self, direction: Direction, params: &mut Object) -> Result<()> {
        params.set("id", self.ids.task.clone());
        params.take("sessionId");
        self.history_length = params.take("historyLength").map(Json::unquoted);
        // Only 0.1 has it on a subscription, where no event of 0.1 carries history.
        params.set(
            "historyLength",
            self.history_length.clone().filter(|_| self.method != Method::Subscribe),
        );
        let unknown = direction.unknown(params, &["id", "historyLength"]);
        match direction.to.is_current() && self.method != Method::Cancel {
            true => direction.refuse(params, &["metadata"]),
            false => set_all_aside(params, unknown),
        }
    }

    fn about_push(&self, Direction { from, to }: Direction, mut params: Object) -> Result<Object> {
        let task = self.ids.task.clone();
        if self.method == Method::SetPush {
            return Ok(PushConfig::of_task(params, from)?.1.for_task(task, to));
        }
        let keys = |it: Protocol| {
            if it.is_current() { ["taskId", "id"] } else { ["id", "pushNotificationConfigId"] }
        };
        // A configuration with no id of its own has its task's.
        let id = params.take_string(keys(from)[1])?.or(task.clone());
        let mut translated = Object::default();
        translated.set(keys(to)[0], task);
        translated.set(keys(to)[1], id.filter(|_| self.method != Method::ListPush && !to.is_01()));
        Ok(translated)
    }

    fn wrap(&self, method: Method, mut params: Object) -> Result<Request> {
        if let Some(tenant) = &self.tenant {
            params.put("tenant", tenant.as_str());
        }
        if self.agent == Protocol::Rest {
            return Request::rest(method, params).map_err(|error| error.within("params"));
        }
        if self.agent.is_rest_03() {
            return rest03::request(method, params, self.agent)
                .map_err(|error| error.within("params"));
        }
        let id = self.caller.id.clone().unwrap_or(Bytes::from_static(b"1"));
        let mut request = Object::of([("jsonrpc", "2.0".into()), ("id", id.into())]);
        request.set("method", method.name_in(self.agent));
        request.put("params", params);
        Ok(Request::json_rpc([request.into_bytes()]))
    }
}
