//! Decodes the containers and codecs for which the proxy needs no other program.

use std::io::{Cursor, ErrorKind};

use bytes::Bytes;
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as MediaError;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::core::packet::Packet;

use super::block::{Block, Sink, corrupt, unsupported};
use crate::a2a::media;
use crate::transcode::error::Error;

const OPUS_RATE: usize = 48_000;

/// The longest Opus packet lasts 120 ms.
const OPUS_PACKET_FRAMES: usize = OPUS_RATE * 120 / 1000;

/// An MP3 cut from a stream starts with a few frames that cannot be decoded.
const TOLERATED_BAD_PACKETS: usize = 4;

pub struct Demuxer {
    container: Box<dyn FormatReader>,
    track: u32,
    decoder: Decoder,
    /// The length that the file itself states, where that can be believed.
    pub declared_seconds: Option<f64>,
}

pub enum Opened {
    Supported(Demuxer),
    /// The file may be sound, in a form that another decoder knows.
    Unsupported(String),
}

impl Demuxer {
    pub fn open(clip: Bytes) -> Result<Opened, Error> {
        // The probe searches a file that it does not know, and may take its noise for an MP3.
        if clip.starts_with(b"#!AMR") || clip.starts_with(b".snd") {
            return Ok(Opened::Unsupported("it is AMR or Sun audio".into()));
        }
        let source =
            MediaSourceStream::new(Box::new(Cursor::new(clip.clone())), Default::default());
        let probe = symphonia::default::get_probe();
        let container =
            match probe.probe(&Hint::new(), source, Default::default(), Default::default()) {
                Err(MediaError::Unsupported(why)) if why.contains("missing") => {
                    return Err(corrupt("it is truncated or damaged"));
                }
                Err(why @ MediaError::Unsupported(_)) => {
                    return Ok(Opened::Unsupported(why.to_string()));
                }
                // Telephone systems write headers that this demuxer is too strict for.
                Err(MediaError::DecodeError(why)) if why.contains("malformed fmt") => {
                    return Ok(Opened::Unsupported("its header is in an unusual form".into()));
                }
                other => other.map_err(corrupt)?,
            };
        let Some(track) = container.default_track(TrackType::Audio) else {
            // A film's soundtrack in a codec that the demuxer does not know is not listed as sound.
            let handlers: [&[u8]; 2] = [b"hdlr\0\0\0\0mhlrsoun", b"hdlr\0\0\0\0\0\0\0\0soun"];
            let is_listed = handlers.iter().any(|it| memchr::memmem::find(&clip, it).is_some());
            return match is_listed
                || container.tracks().iter().any(|track| track.codec_params.is_none())
            {
                true => Ok(Opened::Unsupported("it has no sound in a known codec".into())),
                false => Err(corrupt("it has no sound")),
            };
        };
        let parameters = track.codec_params.as_ref().and_then(|parameters| parameters.audio());
        Ok(match parameters.ok_or("its codec is unknown".into()).and_then(Decoder::new) {
            Ok(decoder) => {
                let (declared_seconds, track) =
                    (declared_seconds(&clip, &*container, track), track.id);
                Opened::Supported(Self { container, track, decoder, declared_seconds })
            }
            Err(why) => Opened::Unsupported(why),
        })
    }

    pub fn decode(mut self, sink: &mut Sink<'_>) -> Result<(), Error> {
        let (mut samples, mut bad_packets) = (Vec::new(), 0);
        loop {
            let packet = match self.container.next_packet() {
                Ok(Some(packet)) if packet.track_id == self.track => packet,
                Ok(Some(_)) => continue,
                Ok(None) => return Ok(()),
                // A recorder that streams cannot write the length first, so this is its normal end.
                Err(MediaError::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                    return Ok(());
                }
                Err(MediaError::ResetRequired) => {
                    return Err(unsupported("it is several recordings joined"));
                }
                Err(error) => return Err(corrupt(error)),
            };
            match self.decoder.decode(&packet, &mut samples) {
                Ok(block) => sink(block)?,
                Err(_) if bad_packets < TOLERATED_BAD_PACKETS => bad_packets += 1,
                Err(error) => return Err(error),
            }
        }
    }
}

fn declared_seconds(clip: &[u8], container: &dyn FormatReader, track: &Track) -> Option<f64> {
    let holds = |tag: &[u8]| memchr::memmem::find(clip, tag).is_some();
    let (format, whole) = (media::signature(clip), container.media_info());
    let (time_base, duration) = match track.duration {
        // Without one of these tags, an MP3's length is only a guess from its first frames.
        _ if format == Some("audio/mpeg") && !holds(b"Xing\0") && !holds(b"Info\0") => return None,
        _ if format == Some("audio/aac") => return None,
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
    Opus {
        decoder: Box<ropus::Decoder>,
        channels: usize,
    },
    Other(Box<dyn AudioDecoder>),
}

impl Decoder {
    fn new(parameters: &AudioCodecParameters) -> Result<Self, String> {
        if parameters.codec != CODEC_ID_OPUS {
            // Trimming to the declared length would drop all but the first of joined MP3s.
            let options = AudioDecoderOptions::default().gapless(false);
            let decoder = symphonia::default::get_codecs().make_audio_decoder(parameters, &options);
            return decoder.map(Self::Other).map_err(|why| why.to_string());
        }
        let (channels, layout) = match parameters.channels.as_ref().map_or(1, |it| it.count()) {
            ..=1 => (1, ropus::Channels::Mono),
            2 => (2, ropus::Channels::Stereo),
            _ => return Err("it is Opus with more than two channels".into()),
        };
        let decoder = ropus::Decoder::new(OPUS_RATE as u32, layout).map_err(|it| it.to_string())?;
        Ok(Self::Opus { decoder: Box::new(decoder), channels })
    }

    fn decode<'a>(
        &mut self,
        packet: &Packet,
        samples: &'a mut Vec<f32>,
    ) -> Result<Block<'a>, Error> {
        match self {
            Self::Opus { decoder, channels } => {
                samples.resize(OPUS_PACKET_FRAMES * *channels, 0.0);
                let frames = decoder.decode_float(&packet.data, samples, ropus::DecodeMode::Normal);
                let samples = &samples[..frames.map_err(corrupt)? * *channels];
                Ok(Block { rate: OPUS_RATE, channels: *channels, samples })
            }
            Self::Other(decoder) => {
                let decoded = decoder.decode(packet).map_err(corrupt)?;
                decoded.copy_to_vec_interleaved(samples);
                let (rate, channels) = (decoded.spec().rate(), decoded.spec().channels().count());
                Ok(Block { rate: rate as usize, channels: channels.max(1), samples })
            }
        }
    }
}
