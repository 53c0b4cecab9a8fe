//! Decodes a clip of any supported format to one channel at 16 kHz.

use std::fmt::Display;
use std::io::{Cursor, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder};
use symphonia::core::errors::Error as MediaError;
use symphonia::core::formats::TrackType;
use symphonia::core::formats::probe::Hint;
use symphonia::core::io::MediaSourceStream;
use symphonia::core::packet::Packet;

use super::Error;

pub const SAMPLE_RATE: usize = 16_000;

/// Of video, only the soundtrack is read.
pub(super) const MEDIA_TYPES: [&str; 9] = [
    "audio/wav",
    "audio/mpeg",
    "audio/flac",
    "audio/ogg",
    "audio/mp4",
    "audio/aac",
    "audio/webm",
    "video/mp4",
    "video/webm",
];

/// The longest Opus packet lasts 120 ms.
const OPUS_PACKET_SAMPLES: usize = SAMPLE_RATE * 120 / 1000;

/// An MP3 cut from a stream starts with a few frames that cannot be decoded.
const TOLERATED_BAD_PACKETS: usize = 4;

pub fn decode(clip: Bytes, longest: Duration) -> Result<Vec<f32>, Error> {
    let source = MediaSourceStream::new(Box::new(Cursor::new(clip)), Default::default());
    let probe = symphonia::default::get_probe();
    let mut container = probe
        .probe(&Hint::new(), source, Default::default(), Default::default())
        .map_err(corrupt)?;
    let track =
        container.default_track(TrackType::Audio).ok_or_else(|| corrupt("it has no sound"))?;
    let parameters = track.codec_params.as_ref().and_then(|parameters| parameters.audio());
    let mut decoder = Decoder::new(parameters.ok_or_else(|| corrupt("its codec is unknown"))?)?;
    let track = track.id;

    let (mut samples, mut rate, mut bad_packets) = (Vec::new(), None, 0);
    loop {
        let packet = match container.next_packet() {
            Ok(Some(packet)) if packet.track_id == track => packet,
            Ok(Some(_)) => continue,
            Ok(None) => break,
            // A recorder that streams cannot write the length first, so this is its normal end.
            Err(MediaError::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
            Err(error) => return Err(corrupt(error)),
        };
        match decoder.append(&packet, &mut samples) {
            Ok(now) if *rate.get_or_insert(now) != now => {
                return Err(corrupt("its sample rate changes"));
            }
            Ok(now) if !(1_000..=384_000).contains(&now) => {
                return Err(corrupt(format!("its sample rate is {now} Hz")));
            }
            Ok(now) if samples.len() as f64 > longest.as_secs_f64() * now as f64 => {
                let longest = humantime::format_duration(longest);
                return Err(Error::Unreadable(format!(
                    "the clip is longer than the limit of {longest} (limits.audio)"
                )));
            }
            Ok(_) => {}
            Err(_) if bad_packets < TOLERATED_BAD_PACKETS => bad_packets += 1,
            Err(error) => return Err(error),
        }
    }
    if !samples.iter().all(|sample| sample.is_finite()) {
        return Err(corrupt("some samples are not numbers"));
    }
    resample(samples, rate.ok_or_else(|| corrupt("it holds no samples"))?)
}

enum Decoder {
    /// Symphonia reads the containers that browsers record, but not their codec.
    Opus(Box<ropus::Decoder>),
    Other(Box<dyn AudioDecoder>),
}

impl Decoder {
    fn new(parameters: &AudioCodecParameters) -> Result<Self, Error> {
        if parameters.codec != CODEC_ID_OPUS {
            let decoder = symphonia::default::get_codecs()
                .make_audio_decoder(parameters, &Default::default());
            return decoder.map(Self::Other).map_err(corrupt);
        }
        if parameters.channels.as_ref().is_some_and(|channels| channels.count() > 2) {
            return Err(Error::Unreadable(
                "Opus with more than two channels is not supported".into(),
            ));
        }
        let decoder = ropus::Decoder::new(SAMPLE_RATE as u32, ropus::Channels::Mono);
        Ok(Self::Opus(Box::new(decoder.map_err(corrupt)?)))
    }

    /// Appends a packet's samples with their channels averaged, and gives their rate.
    fn append(&mut self, packet: &Packet, samples: &mut Vec<f32>) -> Result<usize, Error> {
        match self {
            Self::Opus(decoder) => {
                let mut decoded = [0.0; OPUS_PACKET_SAMPLES];
                let count =
                    decoder.decode_float(&packet.data, &mut decoded, ropus::DecodeMode::Normal);
                samples.extend(&decoded[..count.map_err(corrupt)?]);
                Ok(SAMPLE_RATE)
            }
            Self::Other(decoder) => {
                let decoded = decoder.decode(packet).map_err(corrupt)?;
                let channels = decoded.spec().channels().count().max(1);
                let mut frames = Vec::<f32>::new();
                decoded.copy_to_vec_interleaved(&mut frames);
                let mean = |frame: &[f32]| frame.iter().sum::<f32>() / channels as f32;
                samples.extend(frames.chunks_exact(channels).map(mean));
                Ok(decoded.spec().rate() as usize)
            }
        }
    }
}

fn resample(samples: Vec<f32>, rate: usize) -> Result<Vec<f32>, Error> {
    if rate == SAMPLE_RATE {
        return Ok(samples);
    }
    let mut resampler =
        Fft::<f32>::new(rate, SAMPLE_RATE, 1024, 1, FixedSync::Input).map_err(corrupt)?;
    let input = InterleavedSlice::new(&samples, 1, samples.len()).map_err(corrupt)?;
    Ok(resampler.process_all(&input, samples.len(), None).map_err(corrupt)?.take_data())
}

/// The root mean square of the samples; 1 is full scale.
pub fn loudness(samples: &[f32]) -> f32 {
    (samples.iter().map(|sample| sample * sample).sum::<f32>() / samples.len().max(1) as f32).sqrt()
}

fn corrupt(cause: impl Display) -> Error {
    Error::Unreadable(format!("cannot decode the audio: {cause}"))
}
