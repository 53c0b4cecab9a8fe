//! Decodes a clip of any supported format to one channel at 16 kHz.

use std::fmt::Display;
use std::io::{Cursor, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as MediaError;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::core::packet::Packet;

use super::error::Error;
use crate::a2a::media;

pub const SAMPLE_RATE: usize = 16_000;

/// The longest Opus packet lasts 120 ms.
const OPUS_PACKET_SAMPLES: usize = SAMPLE_RATE * 120 / 1000;

/// An MP3 cut from a stream starts with a few frames that cannot be decoded.
const TOLERATED_BAD_PACKETS: usize = 4;

/// How much shorter than its header says a whole clip can be, from encoders' padding.
const LENGTH_TOLERANCE_SECONDS: f64 = 0.3;

pub fn decode(clip: Bytes, longest: Duration) -> Result<Vec<f32>, Error> {
    let source = MediaSourceStream::new(Box::new(Cursor::new(clip.clone())), Default::default());
    let probe = symphonia::default::get_probe();
    let mut container = probe
        .probe(&Hint::new(), source, Default::default(), Default::default())
        .map_err(corrupt)?;
    let track =
        container.default_track(TrackType::Audio).ok_or_else(|| corrupt("it has no sound"))?;
    let parameters = track.codec_params.as_ref().and_then(|parameters| parameters.audio());
    let mut decoder = Decoder::new(parameters.ok_or_else(|| corrupt("its codec is unknown"))?)?;
    let declared = declared_seconds(&clip, &*container, track);
    let track = track.id;

    let (mut samples, mut rate, mut bad_packets) = (Vec::new(), None, 0);
    loop {
        let packet = match container.next_packet() {
            Ok(Some(packet)) if packet.track_id == track => packet,
            Ok(Some(_)) => continue,
            Ok(None) => break,
            // A recorder that streams cannot write the length first, so this is its normal end.
            Err(MediaError::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
            Err(MediaError::ResetRequired) => {
                return Err(unsupported("it is several recordings joined"));
            }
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
                return Err(Error::OverLimit(format!(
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
    let rate = rate.ok_or_else(|| corrupt("it holds no samples"))?;
    let seconds = samples.len() as f64 / rate as f64;
    if declared.is_some_and(|declared| seconds < declared - LENGTH_TOLERANCE_SECONDS) {
        return Err(corrupt(format!(
            "it is truncated or damaged; only {seconds:.1} s of it can be read"
        )));
    }
    resample(samples, rate)
}

/// The length that the file itself states, where that can be believed.
fn declared_seconds(clip: &[u8], container: &dyn FormatReader, track: &Track) -> Option<f64> {
    let holds = |tag: &[u8]| memchr::memmem::find(clip, tag).is_some();
    let (format, whole) = (media::signature(clip), container.media_info());
    let (time_base, duration) = match track.duration {
        // Without one of these tags, an MP3's length is only a guess from its first frames.
        _ if format == Some("audio/mpeg") && !holds(b"Xing\0") && !holds(b"Info\0") => return None,
        _ if format == Some("audio/aac") => return None,
        // A WAV written to a pipe has about 2 or 4 GiB in place of its size.
        _ if format == Some("audio/wav") && clip.get(7).is_some_and(|byte| *byte >= 0x7F) => {
            return None;
        }
        _ if format == Some("audio/ogg") => {
            let length = last_ogg_position(clip)?.saturating_sub(track.start_ts.get());
            (track.time_base?, u64::try_from(length).ok()?.into())
        }
        Some(duration) => (track.time_base?, duration),
        None if container.tracks().len() == 1 => (whole.time_base?, whole.duration?),
        None => return None,
    };
    Some(time_base.calc_duration(duration)?.as_secs_f64())
}

/// The header of the last page says where it ends, even when its content is cut or damaged.
fn last_ogg_position(clip: &[u8]) -> Option<i64> {
    let page = &clip[memchr::memmem::rfind(clip, b"OggS\0")?..];
    Some(i64::from_le_bytes(*page.get(6..)?.first_chunk()?))
}

enum Decoder {
    /// Symphonia reads the containers that browsers record, but not their codec.
    Opus(Box<ropus::Decoder>),
    Other(Box<dyn AudioDecoder>),
}

impl Decoder {
    fn new(parameters: &AudioCodecParameters) -> Result<Self, Error> {
        if parameters.codec != CODEC_ID_OPUS {
            // Trimming to the declared length would drop all but the first of joined MP3s.
            let options = AudioDecoderOptions::default().gapless(false);
            let decoder = symphonia::default::get_codecs().make_audio_decoder(parameters, &options);
            return decoder.map(Self::Other).map_err(unsupported);
        }
        if parameters.channels.as_ref().is_some_and(|channels| channels.count() > 2) {
            return Err(unsupported("it is Opus with more than two channels"));
        }
        let decoder = ropus::Decoder::new(SAMPLE_RATE as u32, ropus::Channels::Mono);
        Ok(Self::Opus(Box::new(decoder.map_err(corrupt)?)))
    }

    /// Appends a packet's samples as one channel, and gives their rate.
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
                samples.extend(mix(&frames, channels));
                Ok(decoded.spec().rate() as usize)
            }
        }
    }
}

/// The channels' mean, or the first alone where they cancel out, as a miswired microphone's do.
fn mix(frames: &[f32], channels: usize) -> Vec<f32> {
    let mean = |frame: &[f32]| frame.iter().sum::<f32>() / channels as f32;
    let mixed: Vec<f32> = frames.chunks_exact(channels).map(mean).collect();
    let first: Vec<f32> = frames.iter().step_by(channels).copied().collect();
    if loudness(&mixed) * 10.0 < loudness(&first) { first } else { mixed }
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

fn unsupported(cause: impl Display) -> Error {
    corrupt(format!("{cause}; convert it to WAV, FLAC or MP3"))
}
