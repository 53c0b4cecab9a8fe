//! Finds when each token was spoken, from where in the clip the decoder looked as it wrote it.

use std::ops::Range;

use anyhow::Result;
use tokenizers::Tokenizer;

/// How many of the encoder's frames a median is taken over.
const SMOOTHING: usize = 7;

/// How many samples one of the encoder's frames stands for.
const FRAME: usize = 320;

/// A word, or a stretch of speech.
#[derive(Clone)]
pub struct Said {
    pub text: String,
    pub samples: Range<usize>,
    /// Whether no space comes before it.
    pub is_joined: bool,
}

pub fn text_of(words: &[Said]) -> String {
    let spaced = words.iter().flat_map(|it| [if it.is_joined { "" } else { " " }, &it.text]);
    String::from_iter(spaced).trim().into()
}

/// Each word lasts until the next one starts, so that sound which was not understood belongs to some word.
pub fn words(
    tokens: &[u32],
    attention: &[Vec<Vec<f32>>],
    window: Range<usize>,
    tokenizer: &Tokenizer,
) -> Result<Vec<Said>> {
    let starts = starts(attention, window.len().div_ceil(FRAME));
    let (mut words, mut first) = (Vec::<Said>::new(), 0);
    for end in 1..=tokens.len() {
        let text =
            tokenizer.decode(&tokens[first..end], true).map_err(anyhow::Error::from_boxed)?;
        let is_space_next = tokens
            .get(end)
            .and_then(|it| tokenizer.id_to_token(*it))
            .is_none_or(|it| it.starts_with('Ġ'));
        // Some scripts have no spaces. A letter may take several tokens.
        if is_space_next
            || text.ends_with(|it| it >= '\u{2e80}' && it != char::REPLACEMENT_CHARACTER)
        {
            let start = window.start + starts[first] * FRAME;
            words.last_mut().into_iter().for_each(|last| last.samples.end = start);
            let is_joined = first > 0 && !text.starts_with(' ');
            words.push(Said { text: text.trim().into(), samples: start..window.end, is_joined });
            first = end;
        }
    }
    Ok(words)
}

/// The frame at which each token starts. `attention` has, for each token and each head, a weight for every
/// frame, of which the first `frames` are the clip's.
fn starts(attention: &[Vec<Vec<f32>>], frames: usize) -> Vec<usize> {
    let (tokens, heads) = (attention.len(), attention.first().map_or(0, Vec::len));
    let mut scores = vec![vec![0.0; frames]; tokens];
    for head in 0..heads {
        let mut weights = Vec::from_iter(attention.iter().map(|it| it[head][..frames].to_vec()));
        for row in &mut weights {
            let sum = row.iter().sum::<f32>().max(f32::MIN_POSITIVE);
            row.iter_mut().for_each(|it| *it /= sum);
        }
        standardize(&mut weights, frames);
        for (sums, row) in scores.iter_mut().zip(&weights) {
            sums.iter_mut().enumerate().for_each(|(frame, sum)| *sum += median_near(row, frame));
        }
    }
    best_path(&scores, frames)
}

/// Some frames draw every token's attention, so each is measured against its own mean.
fn standardize(rows: &mut [Vec<f32>], frames: usize) {
    for frame in 0..frames {
        let mean = rows.iter().map(|it| it[frame]).sum::<f32>() / rows.len() as f32;
        let variance =
            rows.iter().map(|it| (it[frame] - mean).powi(2)).sum::<f32>() / rows.len() as f32;
        rows.iter_mut().for_each(|it| it[frame] = (it[frame] - mean) / (variance.sqrt() + 1e-12));
    }
}

fn median_near(row: &[f32], at: usize) -> f32 {
    let mut near: [f32; SMOOTHING] = std::array::from_fn(|index| {
        row[(at + index).saturating_sub(SMOOTHING / 2).min(row.len() - 1)]
    });
    *near.select_nth_unstable_by(SMOOTHING / 2, f32::total_cmp).1
}

/// Dynamic time warping: the way through all tokens and frames, in order, with the highest score.
fn best_path(scores: &[Vec<f32>], frames: usize) -> Vec<usize> {
    let mut totals = vec![vec![f32::NEG_INFINITY; frames + 1]; scores.len() + 1];
    totals[0][0] = 0.0;
    let before = |totals: &[Vec<f32>], token: usize, frame: usize| {
        let steps = [(token - 1, frame), (token, frame - 1), (token - 1, frame - 1)].into_iter();
        steps.max_by(|a, b| totals[a.0][a.1].total_cmp(&totals[b.0][b.1])).expect("there are three")
    };
    for (token, row) in (1..).zip(scores) {
        for (frame, score) in (1..).zip(row) {
            let (last_token, last_frame) = before(&totals, token, frame);
            totals[token][frame] = totals[last_token][last_frame] + score;
        }
    }
    let (mut starts, mut token, mut frame) = (vec![0; scores.len()], scores.len(), frames);
    while token > 0 && frame > 0 {
        starts[token - 1] = frame - 1;
        (token, frame) = before(&totals, token, frame);
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_token_starts_where_the_decoder_began_to_look() {
        let looks = |at: std::ops::Range<usize>| {
            vec![Vec::from_iter((0..100).map(|it| 0.01 + f32::from(at.contains(&it))))]
        };
        assert_eq!(starts(&[looks(0..20), looks(20..45), looks(45..80)], 80), [0, 20, 45]);
    }
}
