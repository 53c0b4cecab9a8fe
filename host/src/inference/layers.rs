//! The layers that have weights: linear maps, in floats or in 8 bits, and norms.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rten_gemm::{
    BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix, QuantParams,
};
use rten_simd::SimdOp;
use rten_tensor::NdTensorView;
use rten_vecmath::{MinMax, Normalize, NormalizeOptions, Sum, SumSquareSub};

use super::matrix::Matrix;
use super::weights::{Precision, Weights};

pub struct Linear {
    weights: Packed,
    bias: Vec<f32>,
}

enum Packed {
    Float32(PackedBMatrix<f32>),
    /// With the size of a step, for each output.
    Int8(PackedBMatrix<i8>, Vec<f32>),
}

impl Linear {
    /// A convolution's kernel is flattened, so that it applies to a row of patches.
    pub fn load(weights: &Weights) -> Result<Self> {
        let bias = weights.has("bias").then(|| weights.get("bias")).transpose()?;
        Self::new(&weights.get("weight")?, bias.map(|it| it.values), weights.precision)
    }

    /// `weights` has a row for each output.
    pub fn new(weights: &Matrix, bias: Option<Vec<f32>>, precision: Precision) -> Result<Self> {
        let (outputs, inputs) = (weights.height(), weights.width);
        let bias = bias.unwrap_or_else(|| vec![0.0; outputs]);
        ensure!(bias.len() == outputs, "a bias does not fit its weights");
        if precision == Precision::Float32 {
            let packed = GemmExecutor::<f32>::new().prepack_b(weights.view().transposed());
            return Ok(Self { weights: Packed::Float32(packed), bias });
        }
        // On x86 without VNNI, the sum of two products must fit in 16 bits, which costs a weight one bit.
        let gemm = GemmExecutor::<u8, i8, i32>::new();
        let largest = if gemm.may_saturate() { 64.0 } else { 127.0 };
        let mut bytes = vec![0i8; outputs * inputs];
        let rows = bytes.chunks_mut(inputs).zip(weights.values.chunks(inputs));
        let steps = Vec::from_iter(rows.map(|(bytes, row)| {
            let (least, most) = MinMax::new(row).dispatch();
            let step = (most.max(-least) / largest).max(f32::MIN_POSITIVE);
            for (byte, value) in bytes.iter_mut().zip(row) {
                *byte = nearest(value / step) as i8;
            }
            step
        }));
        let bytes = NdTensorView::from_data([outputs, inputs], &bytes[..]);
        let packed = gemm.prepack_b(bytes.transposed());
        Ok(Self { weights: Packed::Int8(packed, steps), bias })
    }

    pub fn apply(&self, input: &Matrix) -> Result<Matrix> {
        let mut output = Matrix::zeros(input.height(), self.bias.len());
        match &self.weights {
            Packed::Float32(weights) => GemmExecutor::<f32>::new().gemm(
                &mut output.values,
                GemmInputA::Unpacked(input.view()),
                GemmInputB::Packed(weights),
                GemmOptions { bias: Some(BiasVector::Row(&self.bias)), ..Default::default() },
            )?,
            Packed::Int8(weights, output_steps) => {
                let Quantized { bytes, zeros, steps } = Quantized::of(input);
                let bytes = NdTensorView::from_data([input.height(), input.width], &bytes[..]);
                let mut sums = vec![0; output.values.len()];
                let a_quant = Some(QuantParams { zero_point: &zeros });
                GemmExecutor::<u8, i8, i32>::new().gemm(
                    &mut sums,
                    GemmInputA::Unpacked(bytes),
                    GemmInputB::Packed(weights),
                    GemmOptions { a_quant, ..Default::default() },
                )?;
                let sums = sums.par_chunks(output.width).zip(steps);
                output.par_rows_mut().zip(sums).for_each(|(row, (sums, step))| {
                    let terms = sums.iter().zip(output_steps).zip(&self.bias);
                    for (value, ((sum, output_step), bias)) in row.iter_mut().zip(terms) {
                        *value = *sum as f32 * step * output_step + bias;
                    }
                });
            }
        }
        Ok(output)
    }
}

/// A matrix in 8 bits. Each row has its own range, so that one large value blurs no other row.
struct Quantized {
    bytes: Vec<u8>,
    zeros: Vec<u8>,
    steps: Vec<f32>,
}

impl Quantized {
    fn of(matrix: &Matrix) -> Self {
        let mut bytes = vec![0; matrix.values.len()];
        let rows = bytes.par_chunks_mut(matrix.width).zip(matrix.values.par_chunks(matrix.width));
        let ranges = rows.with_min_len(32).map(|(bytes, row)| {
            let (least, most) = MinMax::new(row).dispatch();
            let (least, most) = (least.min(0.0), most.max(0.0));
            // One step is left over, so that rounding the zero pushes nothing out of range.
            let step = ((most - least) / 254.0).max(f32::MIN_POSITIVE);
            let (zero, per_step) = ((-least / step).ceil().min(255.0), step.recip());
            for (byte, value) in bytes.iter_mut().zip(row) {
                *byte = nearest(value * per_step + zero) as u8;
            }
            (zero as u8, step)
        });
        let (zeros, steps) = ranges.unzip();
        Self { bytes, zeros, steps }
    }
}

/// The low bits are those of the nearest integer. Unlike `round`, this compiles to vector
/// instructions on every processor: adding 1.5 × 2²³ pushes the fraction out of the mantissa.
fn nearest(value: f32) -> u32 {
    (value + 12_582_912.0).to_bits()
}

pub struct LayerNorm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl LayerNorm {
    pub fn load(weights: &Weights, epsilon: f32) -> Result<Self> {
        let (scale, bias) = (weights.get("weight")?.values, weights.get("bias")?.values);
        Ok(Self { scale, bias, epsilon })
    }

    pub fn apply(&self, mut input: Matrix) -> Matrix {
        input.par_rows_mut().for_each(|row| {
            let mean = Sum::new(row).dispatch() / row.len() as f32;
            let variance = SumSquareSub::new(row, mean).dispatch() / row.len() as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                element_bias: Some(&self.bias),
                bias: 0.0,
            };
            Normalize::new_mut(row, options).dispatch();
        });
        input
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_precision_gives_the_product_within_its_rounding() {
        let mut random = fastrand::Rng::with_seed(15);
        let mut matrix = |height: usize, width: usize| Matrix {
            width,
            values: (0..height * width).map(|_| random.f32() * 2.0 - 1.0).collect(),
        };
        let (weights, bias, mut input) = (matrix(37, 70), matrix(1, 37).values, matrix(5, 70));
        // Rows with nothing above zero, nothing below it, and nothing else.
        input.values[..70].iter_mut().for_each(|value| *value = -value.abs());
        input.values[70..140].iter_mut().for_each(|value| *value = value.abs());
        input.values[140..210].fill(0.0);
        for (precision, tolerance) in [(Precision::Float32, 1e-4), (Precision::Int8, 0.15)] {
            let linear = Linear::new(&weights, Some(bias.clone()), precision).expect("they fit");
            let output = linear.apply(&input).expect("they fit");
            for (index, found) in output.values.iter().enumerate() {
                let (row, column) = (index / 37, index % 37);
                let terms = input.rows(row..row + 1).iter().zip(weights.rows(column..column + 1));
                let exact = terms.map(|(value, weight)| value * weight).sum::<f32>() + bias[column];
                assert!((found - exact).abs() < tolerance, "{precision:?}: {found} for {exact}");
            }
        }
    }
}
