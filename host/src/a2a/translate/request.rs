//! Requests.

use bytes::Bytes;

use super::{Crossing, Result, Way};
use crate::a2a::call::Call;
use crate::a2a::json::{Json, Loss, Object};
use crate::a2a::protocol::{Generation, Method, Protocol};
use crate::a2a::rest::Request;
use crate::a2a::splice::Written;

impl Crossing {
    /// `parts` stand in place of the message's own.
    pub fn request(&mut self, call: &Call, parts: Vec<Written>) -> Result<Request> {
        let way = Way { from: self.caller.protocol, to: self.agent };
        let name = call.method.name_in(way.from).unwrap_or(call.method.name());
        if call.method.is_push() && !way.keeps_shapes() {
            return Err(way.misdelivered(name));
        }
        if call.method.name_in(way.to).is_none() {
            return Err(way.no_place(name));
        }
        let parts = super::parts(parts, way.to)?;
        let params = self.params(way, call, parts).map_err(|loss| loss.within("params"))?;
        self.wrap(call.method, params)
    }

    /// Asks for the task that this exchange is about.
    pub fn get(&self) -> Result<Request> {
        let mut params = Object::default();
        params.set("id", self.ids.task.clone());
        params.set("historyLength", self.history_length.clone());
        self.wrap(Method::Get, params)
    }

    fn params(&mut self, way: Way, call: &Call, parts: Vec<Bytes>) -> Result<Object> {
        let mut params = Object::parse(&call.params)?;
        if !way.keeps_shapes() {
            if let Some(stray) = call.stray {
                return Err(Loss::new(stray, format!("is not a field of {}", way.from)));
            }
            match call.method {
                Method::Send | Method::Stream => self.send(way, &mut params)?,
                Method::ExtendedCard => {}
                _ => self.about_task(way, &mut params)?,
            }
            if !way.to.is_current() {
                way.refuse(&mut params, &["tenant"])?;
            }
            let none_wanted = self.history_length.as_ref().and_then(Json::read) == Some(0);
            self.replying.omits_history = none_wanted;
            params = Object::parse(&way.checked(params)?)?;
        }
        params.edit("message", |message| {
            message.put("parts", Json::Array(parts.into_iter().map(Json::from).collect()));
            Ok(())
        })?;
        Ok(params)
    }

    fn send(&mut self, way: Way, params: &mut Object) -> Result<()> {
        let Self { ids, .. } = self;
        params.edit("message", |message| {
            message.take("parts");
            message.set("taskId", ids.task.clone());
            message.set("contextId", ids.context.clone());
            way.message(message, || uuid::Uuid::new_v4().to_string())
        })?;
        params.set("id", ids.task.clone().filter(|_| way.to.is_01()));
        params.set("sessionId", ids.context.clone().filter(|_| way.to.is_01()));

        let mut options = params.take_object("configuration")?.unwrap_or_default();
        if way.from.is_01() {
            if params.take("pushNotification").is_some() {
                return Err(way.misdelivered("pushNotification"));
            }
            for key in ["historyLength", "acceptedOutputModes"] {
                options.set(key, params.take(key));
            }
        }
        self.history_length = options.take("historyLength");
        self.configure(way, &mut options).map_err(|loss| loss.within("configuration"))?;
        match way.to.is_01() {
            true => params.set("historyLength", self.history_length.clone()),
            false => {
                options.set("historyLength", self.history_length.clone());
                params.put("configuration", options);
            }
        }
        Ok(())
    }

    fn configure(&mut self, way: Way, options: &mut Object) -> Result<()> {
        for key in ["taskPushNotificationConfig", "pushNotificationConfig"] {
            if options.take(key).is_some() {
                return Err(way.misdelivered(key));
            }
        }
        // Each generation ignores the other's switch, and waits unless it is told not to.
        let (blocking, at_once) =
            (options.take_flag("blocking")?, options.take_flag("returnImmediately")?);
        let (switch, hurries) = match way.from.is_current() {
            true => ("returnImmediately", at_once == Some(true)),
            false => ("blocking", blocking == Some(false)),
        };
        self.waits = self.method == Method::Send && !hurries;
        match way.to.generation() {
            Generation::V1 => options.set("returnImmediately", hurries.then_some(true)),
            Generation::V03 => {
                options.put("blocking", !hurries);
                // Required before 0.2.6.
                let modes = options.take("acceptedOutputModes");
                options.put("acceptedOutputModes", modes.unwrap_or(Json::Array(Vec::new())));
            }
            // A stream never waits, so there the switch says nothing.
            Generation::V01 if hurries && self.method == Method::Send => {
                return Err(way.no_place(switch));
            }
            Generation::V01 => {
                return options.first_key().map_or(Ok(()), |key| Err(way.no_place(key)));
            }
        }
        Ok(())
    }

    fn about_task(&mut self, way: Way, params: &mut Object) -> Result<()> {
        params.set("id", self.ids.task.clone());
        params.take("sessionId");
        self.history_length = params.get("historyLength").cloned();
        // Only 0.1 has it on a subscription, where no event of 0.1 carries history.
        if self.method == Method::Subscribe {
            params.take("historyLength");
        }
        match way.to.is_current() && self.method != Method::Cancel {
            true => way.refuse(params, &["metadata"]),
            false => Ok(()),
        }
    }

    fn wrap(&self, method: Method, mut params: Object) -> Result<Request> {
        if let Some(tenant) = &self.tenant {
            params.put("tenant", tenant.as_str());
        }
        if self.agent == Protocol::Rest {
            return Request::rest(method, params).map_err(|loss| loss.within("params"));
        }
        let id = self.caller.id.clone().unwrap_or(Bytes::from_static(b"1"));
        let mut request = Object::of([("jsonrpc", "2.0".into()), ("id", id.into())]);
        request.set("method", method.name_in(self.agent));
        request.put("params", params);
        Ok(Request::json_rpc(vec![request.into_bytes()]))
    }
}

impl Way {
    /// The agent posts to a webhook itself, past the proxy.
    fn misdelivered(self, field: &str) -> Loss {
        let Self { from, to } = self;
        Loss::new(
            field,
            format!("is about push notifications, which would arrive in {to}, not {from}"),
        )
    }
}
