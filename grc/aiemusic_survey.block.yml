id: aiemusic_survey
label: Survey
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
- id: update_s
  label: Update period (s)
  dtype: real
  default: '0.25'
  hide: part

inputs:
- domain: stream
  dtype: complex
  multiplicity: ${ getattr(array, 'num_elements', 8) }
- domain: message
  id: position
  optional: true
- domain: message
  id: command
  optional: true

outputs:
- domain: message
  id: emitters
  optional: true
- domain: message
  id: words
  optional: true
- domain: message
  id: spectrum
  optional: true

asserts:
- ${ "Array must name an Antenna Array variable, of 64 elements at most" and getattr(array, 'num_elements', 65) <= 64 }
- ${ "The sample rate must be positive, or 0 to take the stream's tags" and samp_rate >= 0 }
- ${ "A sector is two different azimuths, such as [-60, 60]; [] is all" and len(sector_deg) in (0, 2) and len(set(sector_deg)) == len(sector_deg) }
- ${ "The update period must be positive" and update_s > 0 }

templates:
  imports: from gnuradio import aiemusic
  make: |-
    aiemusic.survey(
        ${array}, ${samp_rate} or None, calibration=${calibration},
        sector_deg=tuple(${sector_deg}) or None, converter_hz=${converter_hz}, update_s=${update_s})

documentation: |-
  Finds every signal in the band, with its bearing, and keeps one list of the emitters: steady, keyed, time-shared, hopping, swept or pulsed. It follows retunes, so a scanning receiver builds one list.

  Sample rate: 0 takes the stream's rx_rate tag.
  Sector: search only from the first azimuth anticlockwise to the second.
  Converter offset: behind a frequency converter, what to add to the rx_freq tag.

  position: from a GPS Source. With its heading, bearings are true, and an emitter stays one while the vehicle turns.
  command: from a Locator's calibration, which then corrects the bearings.
  emitters: a dictionary for each emitter that has been heard again, at most once an update period. One that has left the list comes once more, with a confidence of 0.
  words: batches of transmissions, each with its emitter. In Python, aiemusic.words_from_pmt reads one.
  spectrum: the power and the azimuth in each frequency bin, ten times a second.

file_format: 1
