//! Reads a model's tensors by name from a safetensors file.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::matrix::Matrix;

/// How many are read from the file at a time.
const READ_VALUES: usize = 256 << 10;

/// In what form a model keeps the weights that it multiplies by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Precision {
    Float32,
    Int8,
}

impl Precision {
    pub fn of(quantize: Option<bool>) -> Self {
        if quantize.unwrap_or(true) { Self::Int8 } else { Self::Float32 }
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
        let tensor = self.on_disk(name)?;
        let mut matrix = Matrix {
            width: tensor.width,
            values: Vec::with_capacity(tensor.height * tensor.width),
        };
        let step = READ_VALUES.div_ceil(tensor.width);
        for first in (0..tensor.height).step_by(step) {
            matrix.append(&tensor.rows(first..tensor.height.min(first + step))?);
        }
        Ok(matrix)
    }

    /// For a large tensor of which few rows are used, such as a vocabulary's embeddings.
    pub fn on_disk(&self, name: &str) -> Result<OnDisk> {
        let name = format!("{}{name}", self.prefix);
        let tensor = self.file.1.info(&name).with_context(|| format!("it has no tensor {name}"))?;
        let (dtype, values) = (tensor.dtype, tensor.shape.iter().product::<usize>());
        let is_float = [Dtype::F32, Dtype::F16, Dtype::BF16].contains(&dtype);
        ensure!(is_float, "its tensor {name} holds {dtype:?}, and not floats");
        ensure!(values > 0, "its tensor {name} is empty");
        let shape = Vec::from_iter(tensor.shape.iter().skip_while(|size| **size == 1));
        let height = if shape.len() > 1 { *shape[0] } else { 1 };
        let start = self.start + tensor.data_offsets.0 as u64;
        Ok(OnDisk { file: self.file.clone(), start, dtype, height, width: values / height })
    }
}

pub struct OnDisk {
    file: Arc<(File, Metadata)>,
    start: u64,
    dtype: Dtype,
    height: usize,
    width: usize,
}

impl OnDisk {
    pub fn row(&self, row: u32) -> Result<Matrix> {
        self.rows(row as usize..row as usize + 1)
    }

    fn rows(&self, rows: Range<usize>) -> Result<Matrix> {
        ensure!(rows.end <= self.height, "a token lies beyond the model's vocabulary");
        let row_bytes = self.width * self.dtype.bitsize() / 8;
        let mut bytes = vec![0; rows.len() * row_bytes];
        self.file.0.read_exact_at(&mut bytes, self.start + (rows.start * row_bytes) as u64)?;
        let halves = bytes.as_chunks().0.iter().copied();
        let values = match self.dtype {
            Dtype::F16 => halves.map(|it| f16::from_le_bytes(it).to_f32()).collect(),
            Dtype::BF16 => halves.map(|it| bf16::from_le_bytes(it).to_f32()).collect(),
            _ => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
        };
        Ok(Matrix { width: self.width, values })
    }
}
