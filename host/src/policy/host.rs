//! The host functions. One that has no answer at hand ends the instance with its [`HostQuery`].

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wasmtime::{Result, bail, format_err};

use super::bindings::modalgate::policy::{host, types};
use super::call::{Answer, HostCall};
use super::entity::Entity;
use super::guest::Guest;
use super::input::{Attempt, Health, HostEnv, Load, PolicyInput, Prices};
use super::options;
use super::query::{Fact, HostQuery};
use crate::a2a::media::Modality;
use crate::a2a::part::{Content, Part};
use crate::a2a::sender_fields::SenderField;
use crate::config::Stage;
use crate::experiment::metric;
use crate::state::Tally;

const MIXED_UP: &str = "a recorded answer is of another kind than its call";

/// For one decision.
const MAX_METRICS: usize = 16;

impl types::Host for Guest {}

impl host::Host for Guest {
    fn text(&mut self, part: u32) -> Result<Option<String>> {
        let is_text = |it: &&Part| matches!(it.modality, Modality::Text | Modality::Data);
        match self.input.part(part).filter(is_text) {
            Some(Part { content: Content::Withheld(_), .. }) => {
                Err(HostQuery::Content(part).into())
            }
            part => Ok(self.content(part.and_then(Part::text))),
        }
    }

    fn bytes(&mut self, part: u32, offset: u64, length: u32) -> Result<Vec<u8>> {
        match (self.input.part(part).map(|part| &part.content), usize::try_from(offset)) {
            (Some(Content::Inline(payload)), Ok(offset)) => {
                Ok(self.content(Some(payload.read(offset, length as usize))).unwrap_or_default())
            }
            (Some(Content::Withheld(_)), _) => Err(HostQuery::Content(part).into()),
            _ => Ok(Vec::new()),
        }
    }

    fn metadata(&mut self, key: String) -> Result<Option<String>> {
        match Fact::of_key(&key) {
            Some(
                fact @ (Fact::RequestId
                | Fact::Route
                | Fact::ReplyState
                | Fact::Synced
                | Fact::MessagePrices),
            ) => {
                return Ok(self.input.fact::<Option<Value>>(fact)?.map(|it| it.to_string()));
            }
            Some(Fact::Released) if self.input.withheld => {
                return Err(HostQuery::Fact(Fact::Released).into());
            }
            Some(Fact::Released) => {
                return Ok(self.content(self.input.told(Fact::Released).map(|it| it.to_string())));
            }
            Some(fact) => return Ok(self.input.told(fact).map(|it| it.to_string())),
            None => {}
        }
        let found = self.content(self.input.message.metadata(&key).map(text));
        self.input.of_caller(key, HostQuery::Metadata, found)
    }

    fn part_metadata(&mut self, part: u32, key: String) -> Result<Option<String>> {
        if key == "modalgate.pieces" && !self.input.withheld {
            return Ok(self.input.answers().get(&HostQuery::Pieces(part)).map(Value::to_string));
        }
        let found =
            self.content(self.input.part(part).and_then(|part| part.metadata(&key)).map(text));
        self.input.of_caller(key, |key| HostQuery::PartMetadata(part, key), found)
    }

    fn header(&mut self, name: String) -> Result<Option<String>> {
        let name = name.to_ascii_lowercase();
        if self.input.is_credential(&name) {
            return Ok(None);
        }
        let values = self.input.headers.get_all(&name).into_iter();
        let values: Vec<_> =
            values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        self.input.of_caller(
            name,
            HostQuery::Header,
            self.content((!values.is_empty()).then(|| values.join(", "))),
        )
    }

    fn claim(&mut self, name: String) -> Result<Option<String>> {
        let Some(caller) = self.input.caller.as_ref().filter(|it| it.name.starts_with("jwt:"))
        else {
            return Ok(None);
        };
        let found = self.content(caller.claims.get(&name).map(Value::to_string));
        self.input.of_caller(name, HostQuery::Claim, found)
    }

    fn current_stage(&mut self) -> Result<host::Stage> {
        Ok(match self.stage {
            Stage::Request => host::Stage::Request,
            Stage::Route => host::Stage::Route,
            Stage::Forward => host::Stage::Forward,
            Stage::Reply => host::Stage::Reply,
        })
    }

    fn card(&mut self, agent: u32) -> Result<Option<String>> {
        let card = self.input.candidates.get(agent as usize).and_then(|it| it.card.original());
        Ok(card.map(serde_json::to_string).transpose()?)
    }

    fn log(&mut self, level: host::Level, message: String) -> Result<()> {
        Ok(self.output.log(level, message)?)
    }

    fn transcript(
        &mut self,
        part: u32,
        transcoder: Option<String>,
    ) -> Result<Result<String, String>> {
        self.check_may_act()?;
        match self.input.transcoder(part, transcoder) {
            Ok(name) => {
                self.journal.lock().calls.has_read_content = true;
                self.input.answer(HostQuery::Transcript(part, name), |_| None)
            }
            Err(why) => Ok(Err(why)),
        }
    }

    fn agent_health(&mut self, agent: u32) -> Result<Option<Health>> {
        let offered = (agent as usize) < self.input.candidates.len();
        offered.then(|| self.input.health(agent)).transpose()
    }

    fn transcoder_load(&mut self, part: u32, transcoder: Option<String>) -> Result<Option<Load>> {
        let name = self.input.transcoder(part, transcoder).ok();
        name.map(|name| self.input.load(&name)).transpose()
    }

    fn continues_task(&mut self) -> Result<bool> {
        self.input.fact(Fact::ContinuesTask)
    }

    fn attempts(&mut self) -> Result<Vec<Attempt>> {
        let told = self.input.told(Fact::Attempts);
        Ok(self.content(told).map(serde_json::from_value).transpose()?.unwrap_or_default())
    }

    fn conversions(&mut self, part: u32) -> Result<Vec<String>> {
        Ok(self.input.conversions(part))
    }

    fn set_reply_header(&mut self, name: String, value: String) -> Result<()> {
        let set =
            options::set_header(&mut self.journal.lock().reply_headers, &name, &value, &self.input);
        set.map_err(|problem| format_err!("it cannot set a header of the reply: {problem}"))
    }

    fn state_get(&mut self, key: String) -> Result<Option<String>> {
        match self.call(HostCall::Get { key })? {
            Answer::Get(value) => Ok(self.content(value)),
            Answer::GetSecret(value) => Ok(self.content(Some(value))),
            _ => bail!("{MIXED_UP}"),
        }
    }

    fn state_set(
        &mut self,
        key: String,
        value: Option<String>,
        seconds: u32,
    ) -> Result<Result<(), String>> {
        let Answer::Set(kept) = self.call(HostCall::Set { key, value, seconds })? else {
            bail!("{MIXED_UP}")
        };
        Ok(kept)
    }

    fn count(&mut self, key: String, amount: f64, seconds: u32) -> Result<Result<f64, String>> {
        let call = HostCall::Count { key, amount: amount.to_bits(), seconds };
        let Answer::Count(total) = self.call(call)? else { bail!("{MIXED_UP}") };
        Ok(total)
    }

    fn outcomes(&mut self, label: String, metric: String) -> Result<host::Tally> {
        let Answer::Outcomes(Tally { count, mean, variance }) =
            self.call(HostCall::Outcomes { label, metric })?
        else {
            bail!("{MIXED_UP}")
        };
        Ok(host::Tally { count, mean, variance })
    }

    fn call_service(
        &mut self,
        service: String,
        path: String,
        body: Option<String>,
    ) -> Result<Result<host::Response, String>> {
        let Answer::Service(reply) = self.call(HostCall::Service { service, path, body })? else {
            bail!("{MIXED_UP}")
        };
        self.journal.lock().calls.has_read_content = true;
        Ok(reply.map(|(status, body)| host::Response { status, body }))
    }

    fn similarity(
        &mut self,
        text: String,
        candidates: Vec<String>,
    ) -> Result<Result<Vec<f32>, String>> {
        let Answer::Similarity(scores) = self.call(HostCall::Similarity { text, candidates })?
        else {
            bail!("{MIXED_UP}")
        };
        Ok(scores)
    }

    fn fields(&mut self) -> Result<Vec<host::Field>> {
        let describe =
            |it: &SenderField| host::Field { path: it.path.clone(), value: it.value.clone() };
        let fields = Vec::from_iter(self.input.fields()?.list.iter().map(describe));
        Ok(self.content(Some(fields).filter(|it| !it.is_empty())).unwrap_or_default())
    }

    fn task_id(&mut self) -> Result<Option<String>> {
        self.input.task_id()
    }

    fn from_agent(&mut self) -> Result<bool> {
        Ok(self.stage == Stage::Reply && self.input.fact(Fact::FromAgent)?)
    }

    fn is_unfinished(&mut self) -> Result<bool> {
        self.input.has_asked_ending.store(true, std::sync::atomic::Ordering::Relaxed);
        Ok(self.input.is_unfinished())
    }

    fn file_text(&mut self, part: u32) -> Result<Result<String, String>> {
        self.check_may_act()?;
        if !self.input.part(part).is_some_and(Part::is_file) {
            return Ok(Err(format!("part {part} is not a file")));
        }
        self.journal.lock().calls.has_read_content = true;
        self.input.answer(HostQuery::FileText(part), |_| None)
    }

    fn entities(&mut self, text: String) -> Result<Result<Vec<host::Entity>, String>> {
        let Answer::Entities(found) = self.call(HostCall::Entities { text })? else {
            bail!("{MIXED_UP}")
        };
        let describe =
            |Entity { kind, start, end, score }| host::Entity { kind, start, end, score };
        Ok(found.map(|found| found.into_iter().map(describe).collect()))
    }

    fn state_set_secret(
        &mut self,
        key: String,
        value: String,
        seconds: u32,
    ) -> Result<Result<(), String>> {
        let Answer::SetSecret(kept) = self.call(HostCall::SetSecret { key, value, seconds })?
        else {
            bail!("{MIXED_UP}")
        };
        Ok(kept)
    }

    fn embed(&mut self, text: String) -> Result<Result<Vec<f32>, String>> {
        let Answer::Embed(vector) = self.call(HostCall::Embed { text })? else {
            bail!("{MIXED_UP}")
        };
        Ok(vector)
    }

    fn price(&mut self, part: u32, agent: u32) -> Result<Prices> {
        self.input.price(part, agent)
    }

    fn record_metric(&mut self, name: String, value: f64) -> Result<()> {
        let metrics = &mut self.journal.lock().metrics;
        metric::check_name(&name).map_err(|why| format_err!("it cannot record a metric: {why}"))?;
        if !metric::is_value(value) {
            bail!("it cannot record a metric: a value must be from -1e15 to 1e15");
        }
        metrics.insert(name, value);
        if metrics.len() > MAX_METRICS {
            bail!("it records more than {MAX_METRICS} metrics");
        }
        Ok(())
    }
}

impl Guest {
    /// Ends a run that is going to be discarded, before it has an effect.
    fn check_may_act(&self) -> Result<()> {
        match self.stage == Stage::Reply && self.input.ignores_unfinished_text() {
            true => Err(HostQuery::Fact(Fact::Open).into()),
            false => Ok(()),
        }
    }

    fn call(&self, call: HostCall) -> Result<Answer> {
        if !matches!(call, HostCall::Get { .. } | HostCall::Outcomes { .. }) {
            self.check_may_act()?;
        }
        let make = || match &self.input.scratch {
            Some(scratch) => call.on(|| scratch.clone()),
            None => self.input.env.as_ref()?.call(&self.scope, &call),
        };
        let answer = self.journal.lock().answer(&call, make)?;
        answer.ok_or_else(|| HostQuery::Call(call).into())
    }

    /// Passes on something that only capture may keep.
    fn content<T>(&self, found: Option<T>) -> Option<T> {
        self.journal.lock().calls.has_read_content |= found.is_some();
        found
    }
}

impl PolicyInput {
    pub(super) fn health(&self, agent: u32) -> Result<Health> {
        self.answer(HostQuery::Health(agent), |it| it.health(agent as usize))
    }

    pub(super) fn load(&self, transcoder: &str) -> Result<Load> {
        self.answer(HostQuery::Load(transcoder.to_owned()), |it| it.load(transcoder))
    }

    pub(super) fn price(&self, part: u32, agent: u32) -> Result<Prices> {
        let Some(Part { modality, .. }) = self.part(part) else {
            bail!("it asks for the price of part {part}, which there is not");
        };
        if agent as usize >= self.candidates.len() {
            bail!("it asks for a price at agent {agent}, which was not offered");
        }
        let transcoder = self.transcoders[part as usize].as_deref();
        let (native, as_text) = self.answer(HostQuery::Price(part, agent), |it| {
            let prices = it.price(*modality, transcoder, agent as usize);
            Some((prices.native, prices.as_text))
        })?;
        Ok(Prices { native, as_text })
    }

    pub(super) fn task_id(&self) -> Result<Option<String>> {
        self.answer(HostQuery::Fact(Fact::TaskId), |_| Some(self.message.task_id.clone()))
    }

    fn told(&self, fact: Fact) -> Option<Value> {
        self.answers().get(&HostQuery::Fact(fact)).cloned()
    }

    pub(super) fn fact<T: Serialize + DeserializeOwned>(&self, fact: Fact) -> Result<T> {
        self.answer(HostQuery::Fact(fact), |it| T::deserialize(it.fact(fact)?).ok())
    }

    /// The first answer stands, so that a second run and a replay see what the first run saw.
    fn answer<T: Serialize + DeserializeOwned>(
        &self,
        query: HostQuery,
        find: impl FnOnce(&dyn HostEnv) -> Option<T>,
    ) -> Result<T> {
        let mut answers = self.answers();
        if let Some(known) = answers.get(&query) {
            return Ok(T::deserialize(known)?);
        }
        let Some(found) = self.env.as_deref().and_then(find) else {
            return Err(query.into());
        };
        answers.insert(query, json!(found));
        Ok(found)
    }

    /// What the caller wrote is content, which only capture keeps. That it wrote nothing is not.
    fn of_caller(
        &self,
        key: String,
        query: impl FnOnce(String) -> HostQuery,
        found: Option<String>,
    ) -> Result<Option<String>> {
        let query = query(key);
        if self.withheld && !self.answers().contains_key(&query) {
            return Err(query.into());
        }
        if found.is_none() {
            self.note(query, Value::Null);
        }
        Ok(found)
    }
}

fn text(json: Bytes) -> String {
    String::from_utf8_lossy(&json).into_owned()
}
