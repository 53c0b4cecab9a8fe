//! What an agent has said in answer to a message, gathered from its results in 1.0.

use super::json::{Json, Object, TranslateError};

#[derive(Debug, Default)]
pub struct ReplyAccumulator {
    /// Each artifact's id, and its text.
    artifacts: Vec<(Option<String>, String)>,
    /// The agent's latest message, on its own or in a task.
    message: String,
    /// Whether a later status has had no message, which makes that one a note on progress.
    is_overtaken: bool,
    /// Whether an artifact or a message has held a file, which has no text.
    pub has_files: bool,
}

impl ReplyAccumulator {
    /// Takes in the result of a message, or of one event in its stream.
    pub fn push(&mut self, result: Json) -> Result<(), TranslateError> {
        let mut result = result.into_object()?;
        if let Some(mut task) = result.take_object("task")? {
            self.push_task(&mut task)?;
        }
        if let Some(mut update) = result.take_object("artifactUpdate")? {
            let appends = update.take_flag("append")? == Some(true);
            update.edit("artifact", |artifact| self.push_artifact(artifact, appends))?;
        }
        result.edit("statusUpdate", |update| self.push_status(update))?;
        result.edit("message", |message| self.push_message(message)).map(drop)
    }

    /// Takes in a task as it now stands.
    pub fn push_task(&mut self, task: &mut Object) -> Result<(), TranslateError> {
        task.edit_each("history", |message| {
            match message.take("role").and_then(|it| it.read::<String>()) {
                Some(role) if role == "ROLE_AGENT" => self.push_message(message),
                _ => Ok(()),
            }
        })?;
        if task.get("artifacts").is_some_and(|artifacts| !artifacts.is_empty()) {
            self.artifacts.clear();
        }
        task.edit_each("artifacts", |artifact| self.push_artifact(artifact, false))?;
        self.push_status(task)
    }

    fn push_status(&mut self, holder: &mut Object) -> Result<(), TranslateError> {
        let message = holder.edit("status", |it| it.edit("message", |it| self.push_message(it)))?;
        self.is_overtaken = message.flatten().is_none();
        Ok(())
    }

    fn push_message(&mut self, message: &mut Object) -> Result<(), TranslateError> {
        text(message, &mut self.has_files).map(|text| self.message = text)
    }

    fn push_artifact(
        &mut self,
        artifact: &mut Object,
        appends: bool,
    ) -> Result<(), TranslateError> {
        let (id, text) =
            (artifact.take_string("artifactId")?, text(artifact, &mut self.has_files)?);
        match self.artifacts.iter_mut().rfind(|(known, _)| *known == id) {
            Some((_, earlier)) if appends => earlier.push_str(&text),
            Some((_, earlier)) if id.is_some() => *earlier = text,
            _ => self.artifacts.push((id, text)),
        }
        Ok(())
    }

    /// The artifacts or, where they hold no text, the message. It may be empty.
    pub fn answer(&self) -> String {
        let texts = self.artifacts.iter().map(|(_, text)| text.as_str());
        let texts = Vec::from_iter(texts.filter(|text| !text.trim().is_empty()));
        let is_message = texts.is_empty() && (self.artifacts.is_empty() || !self.is_overtaken);
        if is_message { self.message.clone() } else { texts.join("\n") }
    }

    /// Where an agent says why it failed, or what it needs.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// A line for each text part, and for each data part's JSON. Files have none.
fn text(holder: &mut Object, has_files: &mut bool) -> Result<String, TranslateError> {
    let mut lines = Vec::new();
    holder.edit_each("parts", |part| {
        let data = part.take("data").map(Json::compact).transpose()?;
        let data = data.map(|json| String::from_utf8_lossy(&json.into_bytes()).into());
        let line = part.take_string("text")?.or(data);
        *has_files |= line.is_none();
        lines.extend(line);
        Ok(())
    })?;
    Ok(lines.join("\n"))
}
