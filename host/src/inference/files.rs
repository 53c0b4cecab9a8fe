//! Finds a model's files, in a folder or on the hub.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::processors::bert::BertProcessing;

use super::hub::{Refused, Repository};
use super::weights::{Precision, Weights};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
/// What a model of voices has in place of weights and a tokenizer.
const GRAPH: &str = "onnx/model.onnx";
const GENERATION_CONFIG: &str = "generation_config.json";

/// How a model for sentences makes one vector of its tokens'.
const POOLING: &str = "1_Pooling/config.json";

/// What an older BERT model has in place of [`TOKENIZER`].
const VOCABULARY: [&str; 2] = ["tokenizer_config.json", "vocab.txt"];

/// A model's name on the hub, or the absolute path of its folder.
#[derive(Debug, Clone)]
pub struct ModelFiles(pub String);

/// The folder on this machine that holds a model's files.
pub struct Local(PathBuf);

impl ModelFiles {
    /// Downloads what the hub's cache does not hold yet.
    pub async fn pull(&self) -> Result<Local> {
        if Path::new(&self.0).is_absolute() {
            return self.locate();
        }
        let repository = Repository::new(&self.0)?;
        let get = async |file: &str| match repository.cached(file) {
            Some(_) => Ok(()),
            None => repository.download(file).await.map(drop),
        };
        // Twice, since a file from a newer commit leaves the others behind in the older one.
        for _ in 0..2 {
            get(CONFIG).await?;
            let mut folder = repository.cached(CONFIG).unwrap_or_default();
            folder.pop();
            let local = Local(folder);
            if local.is_a("pyannote") {
                get(GRAPH).await?;
                continue;
            }
            if !local.has_vocabulary()
                && let Err(missing) = get(TOKENIZER).await
            {
                let is_found = local.is_a("bert")
                    && get(VOCABULARY[0]).await.is_ok()
                    && get(VOCABULARY[1]).await.is_ok();
                is_found.then_some(()).ok_or(missing)?;
            }
            // Before the weights, so that a model which has those has this too. Not every model has one.
            if local.is_a("bert") && repository.cached(WEIGHTS).is_none() {
                let is_missing = |it: &anyhow::Error| {
                    it.downcast_ref::<Refused>()
                        .is_some_and(|it| it.0.is_client_error() && it.0 != 429)
                };
                get(POOLING)
                    .await
                    .or_else(|error| if is_missing(&error) { Ok(()) } else { Err(error) })?;
            }
            get(WEIGHTS).await?;
        }
        let local = self.locate()?;
        let config: Value = local.config().unwrap_or_default();
        if local.is_a("whisper") && config["suppress_tokens"][0].is_null() {
            // Not every model has one.
            let _ = get(GENERATION_CONFIG).await;
        }
        Ok(local)
    }

    pub fn is_present(&self) -> bool {
        self.locate().is_ok()
    }

    fn locate(&self) -> Result<Local> {
        let mut folder = PathBuf::from(&self.0);
        if !folder.is_absolute() {
            folder = Repository::new(&self.0)?.cached(CONFIG).context("it is not in the cache")?;
            folder.pop();
        }
        let local = Local(folder);
        let files: &[_] = match local.is_a("pyannote") {
            true => &[GRAPH],
            false if local.has_vocabulary() => &[CONFIG, WEIGHTS],
            false => &[CONFIG, TOKENIZER, WEIGHTS],
        };
        for path in files.iter().map(|file| local.0.join(file)) {
            ensure!(path.is_file(), "{} is missing", path.display());
        }
        Ok(local)
    }
}

impl Local {
    fn is_a(&self, model_type: &str) -> bool {
        self.config::<Value>().is_ok_and(|it| it["model_type"] == model_type)
    }

    fn has_vocabulary(&self) -> bool {
        VOCABULARY.iter().all(|it| self.0.join(it).is_file()) && self.is_a("bert")
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&std::fs::read(self.0.join(CONFIG))?)
            .context("config.json is not this kind of model's")
    }

    /// Where newer models keep what is only about generating text. Null for a model without one.
    pub fn generation_config(&self) -> Value {
        let json = std::fs::read(self.0.join(GENERATION_CONFIG)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// Null for a model that states none.
    pub fn pooling(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.0.join(POOLING)).unwrap_or_default())
            .unwrap_or_default()
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        if !self.0.join(TOKENIZER).is_file() {
            return self.word_pieces().context(VOCABULARY[1]);
        }
        let tokenizer = Tokenizer::from_file(self.0.join(TOKENIZER));
        tokenizer.map_err(anyhow::Error::from_boxed).context(TOKENIZER)
    }

    fn word_pieces(&self) -> Result<Tokenizer> {
        let [settings, vocabulary] = VOCABULARY.map(|it| self.0.join(it));
        let lowers =
            serde_json::from_slice::<Value>(&std::fs::read(settings)?)?["do_lower_case"] != false;
        let pieces = WordPiece::from_file(&vocabulary.to_string_lossy()).build();
        let mut tokenizer = Tokenizer::new(pieces.map_err(anyhow::Error::from_boxed)?);
        let token = |name: &str| {
            anyhow::Ok((name.to_owned(), tokenizer.token_to_id(name).context("it is not BERT's")?))
        };
        let ends = BertProcessing::new(token("[SEP]")?, token("[CLS]")?);
        let normalizer = BertNormalizer::new(true, true, None, lowers);
        tokenizer.with_normalizer(Some(normalizer)).map_err(anyhow::Error::from_boxed)?;
        tokenizer.with_pre_tokenizer(Some(BertPreTokenizer)).with_post_processor(Some(ends));
        Ok(tokenizer)
    }

    pub fn graph(&self) -> PathBuf {
        self.0.join(GRAPH)
    }

    pub fn weights(&self, precision: Precision) -> Result<Weights> {
        Weights::open(&self.0.join(WEIGHTS), precision).context(WEIGHTS)
    }
}
