//! Rows of numbers. In a transformer, there is a row for each position.

use std::ops::Range;

use rayon::prelude::*;
use rten_simd::SimdUnaryOp;
use rten_tensor::NdTensorView;
use rten_vecmath::Gelu;

/// Less than this is not worth handing to another thread.
const VALUES_PER_JOB: usize = 32 << 10;

#[derive(Clone, Default)]
pub struct Matrix {
    pub width: usize,
    pub values: Vec<f32>,
}

impl Matrix {
    pub fn zeros(height: usize, width: usize) -> Self {
        Self { width, values: vec![0.0; height * width] }
    }

    pub fn height(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn rows(&self, rows: Range<usize>) -> &[f32] {
        &self.values[rows.start * self.width..rows.end * self.width]
    }

    /// The rows with these indexes.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let values = rows.into_iter().flat_map(|row| self.rows(row..row + 1)).copied().collect();
        Self { width: self.width, values }
    }

    pub fn append(&mut self, below: &Self) {
        self.width = below.width;
        self.values.extend(&below.values);
    }

    pub fn plus(mut self, others: &[f32]) -> Self {
        self.values.iter_mut().zip(others).for_each(|(value, other)| *value += other);
        self
    }

    pub fn gelu(mut self) -> Self {
        self.values.par_chunks_mut(VALUES_PER_JOB).for_each(|values| Gelu {}.map_mut(values));
        self
    }

    pub(super) fn par_rows_mut(&mut self) -> impl IndexedParallelIterator<Item = &mut [f32]> {
        self.values.par_chunks_mut(self.width).with_min_len(VALUES_PER_JOB.div_ceil(self.width))
    }

    pub(super) fn view(&self) -> NdTensorView<'_, f32, 2> {
        NdTensorView::from_data([self.height(), self.width], &self.values[..])
    }
}

/// The index of the greatest value.
pub fn argmax(values: &[f32]) -> usize {
    let greatest = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    values.iter().position(|value| *value == greatest).unwrap_or_default()
}
