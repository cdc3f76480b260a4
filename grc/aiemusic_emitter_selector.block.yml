id: aiemusic_emitter_selector
label: Emitter Selector
category: '[AIE MUSIC]/Bearings'
flags: [python]

parameters:
- id: array
  label: Array
  dtype: raw
  default: array
  hide: part
- id: samp_rate
  label: Sample rate (Hz)
  dtype: real
  default: samp_rate
- id: out_rate
  label: Output rate (Hz)
  dtype: real
  default: 48e3
- id: emitter
  label: Emitter
  dtype: int
  default: '0'
- id: bandwidth_hz
  label: Bandwidth (Hz)
  dtype: real
  default: '0'
  hide: ${ 'none' if bandwidth_hz else 'part' }
- id: calibration
  label: Calibration file
  dtype: file_open
  default: ''
  hide: ${ 'none' if calibration else 'part' }
- id: converter_hz
  label: Converter offset (Hz)
  dtype: raw
  default: None
  hide: ${ 'part' if converter_hz is None else 'none' }

inputs:
- domain: stream
  dtype: complex
  multiplicity: ${ getattr(array, 'num_elements', 8) }
- domain: message
  id: emitters
- domain: message
  id: select
  optional: true
- domain: message
  id: command
  optional: true

outputs:
- domain: stream
  dtype: complex

asserts:
- ${ "Array must name an Antenna Array variable" and hasattr(array, 'num_elements') }
- ${ "The output rate must be positive, and under twice the sample rate" and 0 < out_rate < 2 * samp_rate }
- ${ "The emitter is a number in the survey's list, or 0 for none" and emitter >= 0 }
- ${ "The bandwidth must be positive, or 0 to follow the emitter's" and bandwidth_hz >= 0 }

templates:
  imports: from gnuradio import aiemusic
  make: |-
    aiemusic.emitter_selector(
        ${array}, ${samp_rate}, out_rate=${out_rate}, emitter=${emitter}, calibration=${calibration},
        bandwidth_hz=${bandwidth_hz} or None, converter_hz=${converter_hz})
  callbacks:
  - |-
    aiemusic.try_change(lambda: self.${id}.set_emitter(${emitter}))

documentation: |-
  One listed emitter's own IQ at 0 Hz, for a demodulator: filtered, decimated, and with the others in its band nulled. It gives zeros while none is chosen, or the receiver is tuned away from it.

  Output rate: the sample rate is divided by the whole number that comes nearest to giving this.
  Emitter: its number in the list; 0 is none. It can change while running.
  Bandwidth: 0 takes twice the emitter's, and 10 kHz at least. The output rate limits it.
  Converter offset: behind a frequency converter, what to add to the rx_freq tag.

  emitters: from the Survey or the Emitter List.
  select (optional): an emitter's number, a (name . number) pair, or a dictionary with emitter.
  command (optional): from a Locator's calibration, which then corrects the beam.

file_format: 1
