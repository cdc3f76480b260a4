id: aiemusic_pulse_analyser
label: Pulse Analyser
category: '[AIE MUSIC]/Pulses and Radar'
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
- id: threshold_db
  label: Threshold (dB)
  dtype: real
  default: '16'
- id: max_width_samples
  label: Longest pulse (samples)
  dtype: int
  default: '32768'
  hide: part
- id: calibration
  label: Calibration file
  dtype: file_open
  default: ''
  hide: ${ 'none' if calibration else 'part' }
- id: sector_deg
  label: Sector (deg)
  dtype: real_vector
  default: '[]'
  hide: ${ 'none' if len(sector_deg) else 'part' }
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
  id: command
  optional: true

outputs:
- domain: message
  id: words
  optional: true

asserts:
- ${ "Array must name an Antenna Array variable, of 64 elements at most" and getattr(array, 'num_elements', 65) <= 64 }
- ${ "The sample rate must be positive, or 0 to take the stream's tags" and samp_rate >= 0 }
- ${ "The threshold is from 13 to 100 dB" and 13 <= threshold_db <= 100 }
- ${ "The longest pulse is a sample or more" and max_width_samples >= 1 }
- ${ "A sector is two different azimuths, such as [-60, 60]; [] is all" and len(sector_deg) in (0, 2) and len(set(sector_deg)) == len(sector_deg) }

templates:
  imports: from gnuradio import aiemusic
  make: |-
    aiemusic.pulse_analyser(
        ${array}, ${samp_rate} or None, calibration=${calibration}, threshold_db=${threshold_db},
        max_width_samples=${max_width_samples}, sector_deg=tuple(${sector_deg}) or None,
        converter_hz=${converter_hz})
  callbacks:
  - |-
    aiemusic.try_change(lambda: self.${id}.set_threshold_db(${threshold_db}))

documentation: |-
  A descriptor word for each pulse: time of arrival, width, frequency, bandwidth, chirp rate, power and bearing. Pulses that overlap are separate words. Steady emitters, such as a jammer, are nulled in their own frequencies and reported apart.

  Sample rate: 0 takes the stream's rx_rate tag.
  Threshold: how far a pulse must stand out of the noise with the antennas combined, over its width or 43 samples if that is less. It can change while running.
  Longest pulse: what lasts longer is a steady emitter. The first words after a start, a gap or a retune wait for twice this many samples.
  Sector: search only from the first azimuth anticlockwise to the second.
  Converter offset: behind a frequency converter, what to add to the rx_freq tag.

  command: from a Locator's calibration, which then corrects the bearings.
  words: batches of pulse words, for the Emitter List. In Python, aiemusic.words_from_pmt reads one.

file_format: 1
