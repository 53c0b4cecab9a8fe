//! Reads a model's tensors by name from a safetensors file.

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use rten_gemm::GemmExecutor;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::matrix::Matrix;

/// In what form a model keeps the weights that it multiplies by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Precision {
    Float32,
    Int8,
}

impl Precision {
    /// On x86 processors without VNNI, sums of 8-bit products overflow, so those keep floats.
    pub fn of(quantize: Option<bool>) -> Self {
        let is_exact = !GemmExecutor::<u8, i8, i32>::new().may_saturate();
        if quantize.unwrap_or(true) && is_exact { Self::Int8 } else { Self::Float32 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Float32 => "32-bit",
            Self::Int8 => "8-bit",
        }
    }
}

/// The tensors whose names start alike.
#[derive(Clone)]
pub struct Weights {
    file: Arc<(File, Metadata)>,
    /// Where the header ends.
    start: u64,
    prefix: String,
    pub precision: Precision,
}

impl Weights {
    pub(super) fn open(path: &Path, precision: Precision) -> Result<Self> {
        let (file, mut length) = (File::open(path)?, [0; 8]);
        file.read_exact_at(&mut length, 0)?;
        let (length, size) = (u64::from_le_bytes(length), file.metadata()?.len());
        ensure!(length < size, "it is not a safetensors file");
        let mut header = vec![0; length as usize];
        file.read_exact_at(&mut header, 8)?;
        let metadata: Metadata = serde_json::from_slice(&header)?;
        ensure!(8 + length + metadata.data_len() as u64 <= size, "it is truncated");
        let file = Arc::new((file, metadata));
        Ok(Self { file, start: 8 + length, prefix: String::new(), precision })
    }

    pub fn under(&self, name: impl Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.file.1.info(&format!("{}{name}", self.prefix)).is_some()
    }

    /// A tensor with a row for each index of its first dimension. Leading ones of size 1 do not count.
    pub fn get(&self, name: &str) -> Result<Matrix> {
        let ((file, metadata), name) = (&*self.file, format!("{}{name}", self.prefix));
        let tensor = metadata.info(&name).with_context(|| format!("it has no tensor {name}"))?;
        let (start, end) = tensor.data_offsets;
        let mut bytes = vec![0; end - start];
        file.read_exact_at(&mut bytes, self.start + start as u64)?;
        let halves = bytes.as_chunks().0.iter().copied();
        let values: Vec<f32> = match tensor.dtype {
            Dtype::F32 => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
            Dtype::F16 => halves.map(|it| f16::from_le_bytes(it).to_f32()).collect(),
            Dtype::BF16 => halves.map(|it| bf16::from_le_bytes(it).to_f32()).collect(),
            other => bail!("its tensor {name} holds {other:?}, and not floats"),
        };
        ensure!(!values.is_empty(), "its tensor {name} is empty");
        let shape = Vec::from_iter(tensor.shape.iter().skip_while(|size| **size == 1));
        let rows = if shape.len() > 1 { *shape[0] } else { 1 };
        Ok(Matrix { width: values.len() / rows, values })
    }
}
