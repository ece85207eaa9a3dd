//! An encoder of the BERT family, for the processor: token ids in, a vector for each text out.
//!
//! The texts of a batch lie end to end with no padding, and a text's vector does not depend on its
//! batch. This is a crate of its own so that it can be optimized in a debug build. It does no I/O
//! and starts no threads.

mod matrix;
mod weights;

use std::ops::Range;

use rten_simd::SimdOp;
use rten_vecmath::{Normalize, NormalizeOptions, Softmax, Sum, SumSquare, SumSquareSub};

use crate::matrix::{Finish, Matrix, Output, Rows};
pub use crate::weights::Config;

/// Calls a job once with each of `0..count`, on any threads, and returns when all are done.
pub type Spread<'a> = &'a dyn Fn(usize, &(dyn Fn(usize) + Sync));

/// How the vectors of a text's tokens become one.
#[derive(Clone, Copy)]
pub enum Pooling {
    First,
    Last,
    Max,
    Mean,
}

pub struct Encoder {
    width: usize,
    heads: usize,
    words: Vec<f32>,
    positions: Vec<f32>,
    /// The padding token, if it has the position of its own id and the others count on from there.
    padding: Option<u32>,
    /// If the model has it: what each head adds to a score, by how far the key lies after the
    /// query. The middle is for no distance.
    relative_bias: Vec<Vec<f32>>,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    /// To queries, keys and values, side by side.
    project: Matrix,
    mix: Matrix,
    after_attention: Norm,
    widen: Matrix,
    narrow: Matrix,
    after_feed: Norm,
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    fn apply(&self, tokens: &mut [f32]) {
        let width = self.scale.len();
        for token in tokens.chunks_exact_mut(width) {
            let mean = Sum::new(token).dispatch() / width as f32;
            let variance = SumSquareSub::new(token, mean).dispatch() / width as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(token, options).dispatch();
        }
    }
}

impl Encoder {
    /// The length of a vector.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The most tokens that a text may have.
    pub fn window(&self) -> usize {
        (self.positions.len() / self.width).saturating_sub(self.first_position())
    }

    fn first_position(&self) -> usize {
        self.padding.map_or(0, |padding| padding as usize + 1)
    }

    /// How many token ids there are.
    pub fn vocabulary(&self) -> usize {
        self.words.len() / self.width
    }

    /// A vector of length 1 for each text, end to end. A text with no tokens gets zeros.
    ///
    /// # Panics
    /// If a text is beyond the window, or an id beyond the vocabulary.
    pub fn encode(&self, texts: &[&[u32]], pooling: Pooling, spread: Spread) -> Vec<f32> {
        let width = self.width;
        let count: usize = texts.iter().map(|text| text.len()).sum();
        let (mut tokens, mut spans) = (Vec::with_capacity(count * width), Vec::new());
        for text in texts {
            spans.push(tokens.len() / width..tokens.len() / width + text.len());
            let mut next = self.first_position();
            for id in *text {
                let is_padding = self.padding == Some(*id);
                let position = if is_padding { *id as usize } else { next };
                next += usize::from(!is_padding);
                let word = &self.words[*id as usize * width..][..width];
                tokens.extend(
                    word.iter().zip(&self.positions[position * width..][..width]).map(|(a, b)| a + b),
                );
            }
        }
        self.norm.apply(&mut tokens);

        let (mut wide, mut attended) = (Vec::new(), vec![0.0; count * width]);
        let apply = |matrix: &Matrix, input: &[f32], finish, output: &mut Vec<f32>| {
            const PANELS: usize = 2;
            output.resize(output.len().max(count * matrix.width()), 0.0);
            let rows = Rows { values: input, count, stride: matrix.depth() };
            let output = Output::new(output, matrix.width());
            spread(matrix.panels().div_ceil(PANELS), &|job| {
                let panels = job * PANELS..matrix.panels().min((job + 1) * PANELS);
                // SAFETY: each job has its own panels, and so its own columns.
                unsafe { matrix.multiply(rows, panels, finish, &output, [0, 0]) }
            });
        };
        for layer in &self.layers {
            apply(&layer.project, &tokens, Finish::Store, &mut wide);
            self.attend(&wide, &spans, &mut attended, spread);
            apply(&layer.mix, &attended, Finish::Add, &mut tokens);
            layer.after_attention.apply(&mut tokens);
            apply(&layer.widen, &tokens, Finish::Gelu, &mut wide);
            apply(&layer.narrow, &wide, Finish::Add, &mut tokens);
            layer.after_feed.apply(&mut tokens);
        }
        spans
            .iter()
            .flat_map(|span| self.pool(&tokens[span.start * width..span.end * width], pooling))
            .collect()
    }

    /// Lets each token attend to those of its own text.
    fn attend(&self, projected: &[f32], spans: &[Range<usize>], attended: &mut [f32], spread: Spread) {
        /// The queries whose scores are held at once.
        const QUERIES: usize = 48;
        let (stride, size) = (3 * self.width, self.width / self.heads);
        let (output, scale) = (Output::new(attended, self.width), (size as f32).sqrt().recip());
        spread(self.heads, &|head| {
            let (mut keys, mut values, mut scores) = (Matrix::default(), Matrix::default(), Vec::new());
            for span in spans.iter().filter(|span| !span.is_empty()) {
                let (len, cells) = (span.len(), |row: usize| &projected[row * stride + head * size..]);
                keys.fill(&cells(span.start)[self.width..], [size, len], [1, stride]);
                values.fill(&cells(span.start)[2 * self.width..], [len, size], [stride, 1]);
                for first in span.clone().step_by(QUERIES) {
                    let count = QUERIES.min(span.end - first);
                    scores.resize(count * len, 0.0);
                    let (queries, into) =
                        (Rows { values: cells(first), count, stride }, Output::new(&mut scores, len));
                    // SAFETY: the scores are this job's own.
                    unsafe { keys.multiply(queries, 0..keys.panels(), Finish::Scale(scale), &into, [0, 0]) };
                    for (query, row) in (first - span.start..).zip(scores.chunks_exact_mut(len)) {
                        if let Some(bias) = self.relative_bias.get(head) {
                            row.iter_mut()
                                .zip(&bias[bias.len() / 2 - query..])
                                .for_each(|(score, bias)| *score += bias);
                        }
                        Softmax::new_mut(row).dispatch();
                    }
                    let (weights, corner) =
                        (Rows { values: &scores, count, stride: len }, [first, head * size]);
                    // SAFETY: each head has its own columns.
                    unsafe { values.multiply(weights, 0..values.panels(), Finish::Store, &output, corner) };
                }
            }
        });
    }

    fn pool(&self, tokens: &[f32], pooling: Pooling) -> Vec<f32> {
        let mut tokens = tokens.chunks_exact(self.width);
        let mut vector = tokens.next().map_or_else(|| vec![0.0; self.width], <[f32]>::to_vec);
        for token in tokens {
            let cells = vector.iter_mut().zip(token);
            match pooling {
                Pooling::First => break,
                Pooling::Last => cells.for_each(|(cell, value)| *cell = *value),
                Pooling::Max => cells.for_each(|(cell, value)| *cell = cell.max(*value)),
                // The sum has the direction of the mean.
                Pooling::Mean => cells.for_each(|(cell, value)| *cell += value),
            }
        }
        let length = SumSquare::new(&vector).dispatch().sqrt().max(1e-12);
        vector.iter_mut().for_each(|cell| *cell /= length);
        vector
    }
}
