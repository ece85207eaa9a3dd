//! Reading a model's `config.json` and `model.safetensors`.

use rten_simd::f16;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use crate::{Encoder, Layer, Norm, matrix::Matrix};

/// The greatest half float.
const MOST: f32 = 65504.0;

/// What the encoder needs of `config.json`.
#[derive(Deserialize)]
pub struct Config {
    hidden_act: String,
    hidden_size: usize,
    intermediate_size: usize,
    layer_norm_eps: Option<f32>,
    max_position_embeddings: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    position_embedding_type: Option<String>,
    #[serde(default)]
    is_decoder: bool,
    vocab_size: usize,
}

impl Config {
    /// The values of `model_type` that the encoder runs.
    pub const MODEL_TYPES: [&str; 1] = ["bert"];

    /// Says what, if anything, the encoder cannot run.
    pub fn check(&self) -> Result<(), String> {
        let positions = self.position_embedding_type.as_deref().unwrap_or("absolute");
        let (width, heads) = (self.hidden_size, self.num_attention_heads);
        if self.hidden_act != "gelu" {
            Err(format!("its activation is {:?}, not \"gelu\"", self.hidden_act))
        } else if positions != "absolute" {
            Err(format!("its positions are {positions:?}, not \"absolute\""))
        } else if self.is_decoder {
            Err("it is a decoder".into())
        } else if width == 0 || self.intermediate_size == 0 || !width.is_multiple_of(heads) {
            Err(format!(
                "it has a width of {width}, {heads} heads and {} inner units",
                self.intermediate_size
            ))
        } else {
            Ok(())
        }
    }
}

struct Tensors<'a> {
    file: SafeTensors<'a>,
    /// A model that was saved with a task's head has its own name before each tensor's.
    prefix: String,
    epsilon: f32,
}

impl Tensors<'_> {
    /// A tensor of that shape, where `None` is any length but 0.
    fn get(&self, name: &str, shape: &[Option<usize>]) -> Result<Vec<f32>, String> {
        let name = format!("{}{name}", self.prefix);
        let tensor = self.file.tensor(&name).map_err(|_| format!("it has no tensor {name}"))?;
        let fits = |(has, wanted): (&usize, &Option<usize>)| wanted.map_or(*has > 0, |wanted| wanted == *has);
        if tensor.shape().len() != shape.len() || !tensor.shape().iter().zip(shape).all(fits) {
            return Err(format!(
                "{name} has the shape {:?}, which config.json does not give",
                tensor.shape()
            ));
        }
        let halves = tensor.data().as_chunks().0.iter().map(|bytes| u16::from_le_bytes(*bytes));
        let values: Vec<f32> = match tensor.dtype() {
            Dtype::F32 => {
                tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()
            }
            Dtype::F16 => halves.map(|bits| f16::from_bits(bits).to_f32()).collect(),
            Dtype::BF16 => halves.map(|bits| f32::from_bits(u32::from(bits) << 16)).collect(),
            other => return Err(format!("{name} holds {other:?}, not floats of 16 or 32 bits")),
        };
        match values.iter().fold(true, |sane, value| sane & (value.abs() <= MOST)) {
            true => Ok(values),
            false => Err(format!("{name} holds a weight that is not a number within ±{MOST}")),
        }
    }

    /// The linear layers `names`, side by side.
    fn linear(&self, names: &[String], inputs: usize, outputs: usize) -> Result<Matrix, String> {
        let (mut weights, mut bias) = (Vec::new(), Vec::new());
        for name in names {
            weights.append(&mut self.get(&format!("{name}.weight"), &[Some(outputs), Some(inputs)])?);
            bias.append(&mut self.get(&format!("{name}.bias"), &[Some(outputs)])?);
        }
        Ok(Matrix::linear(&weights, bias))
    }

    fn norm(&self, name: &str, width: usize) -> Result<Norm, String> {
        let get = |part, older| {
            let named = |part| self.get(&format!("{name}.LayerNorm.{part}"), &[Some(width)]);
            named(part).or_else(|error| named(older).map_err(|_| error))
        };
        Ok(Norm { scale: get("weight", "gamma")?, bias: get("bias", "beta")?, epsilon: self.epsilon })
    }
}

impl Encoder {
    /// Takes the weights from the bytes of a safetensors file, or says what is wrong with them.
    pub fn new(config: &Config, safetensors: &[u8]) -> Result<Self, String> {
        const WORDS: &str = "embeddings.word_embeddings.weight";
        config.check()?;
        let file = SafeTensors::deserialize(safetensors).map_err(|error| error.to_string())?;
        let prefix =
            file.names().iter().filter_map(|name| name.strip_suffix(WORDS)).min().unwrap_or("").into();
        let tensors = Tensors { file, prefix, epsilon: config.layer_norm_eps.unwrap_or(1e-12) };
        let (width, inner) = (config.hidden_size, config.intermediate_size);

        let shape = [Some(config.max_position_embeddings), Some(width)];
        let mut positions = tensors.get("embeddings.position_embeddings.weight", &shape)?;
        // Every token is of the first type.
        let types = tensors.get("embeddings.token_type_embeddings.weight", &[None, Some(width)])?;
        positions.iter_mut().zip(types[..width].iter().cycle()).for_each(|(sum, value)| *sum += value);

        let layer = |index| {
            let name = |part: &str| format!("encoder.layer.{index}.{part}");
            let projections = ["query", "key", "value"].map(|part| name(&format!("attention.self.{part}")));
            Ok(Layer {
                project: tensors.linear(&projections, width, width)?,
                mix: tensors.linear(&[name("attention.output.dense")], width, width)?,
                after_attention: tensors.norm(&name("attention.output"), width)?,
                widen: tensors.linear(&[name("intermediate.dense")], width, inner)?,
                narrow: tensors.linear(&[name("output.dense")], inner, width)?,
                after_feed: tensors.norm(&name("output"), width)?,
            })
        };
        Ok(Self {
            width,
            heads: config.num_attention_heads,
            words: tensors.get(WORDS, &[Some(config.vocab_size), Some(width)])?,
            positions,
            norm: tensors.norm("embeddings", width)?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_, String>>()?,
        })
    }
}
