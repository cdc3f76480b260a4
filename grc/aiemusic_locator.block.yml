id: aiemusic_locator
label: Emitter Locator
category: '[AIE MUSIC]/Tracks and Places'
flags: [python]

parameters:
- id: interval_s
  label: Interval (s)
  dtype: real
  default: '1'
- id: window_s
  label: Window (s)
  dtype: real
  default: '2'
  hide: part
- id: history_s
  label: History (s)
  dtype: real
  default: '3600'
  hide: part
- id: freq_gate_hz
  label: Frequency gate (Hz)
  dtype: real
  default: 1e3
  hide: part
- id: bias_deg
  label: Station bias (deg)
  dtype: real
  default: '1'
- id: path
  label: Map file
  dtype: file_save
  hide: ${ 'none' if path else 'part' }
- id: site
  label: Station
  dtype: raw
  default: None
  hide: ${ 'none' if site else 'part' }
- id: array
  label: Array (for words)
  dtype: raw
  default: None
  hide: ${ 'none' if array else 'part' }
- id: calibration
  label: Calibration (for words)
  dtype: file_open
  hide: ${ 'none' if calibration else 'part' }
- id: calibration_path
  label: Save self-calibration
  dtype: file_save
  hide: ${ 'none' if calibration_path else 'part' }

inputs:
- domain: message
  id: tracks
  optional: true
- domain: message
  id: signatures
  optional: true
- domain: message
  id: words
  optional: true
- domain: message
  id: emitters
  optional: true
- domain: message
  id: position
  optional: true
- domain: message
  id: heading
  optional: true

outputs:
- domain: message
  id: fixes
  optional: true
- domain: message
  id: sightings
  optional: true
- domain: message
  id: calibration
  optional: true

asserts:
- ${ "Station must name a Station variable, or be None" and (site is None or hasattr(site, 'heading_now_deg')) }
- ${ "Array must name an Antenna Array variable, or be None" and (array is None or hasattr(array, 'num_elements')) }
- ${ "The interval, the window and the history must be positive" and min(interval_s, window_s, history_s) > 0 }
- ${ "The frequency gate cannot be negative" and freq_gate_hz >= 0 }
- ${ "The bias is from 0 to 90 degrees" and 0 <= bias_deg <= 90 }
- ${ "The map's name must end in .geojson or .kml" and (not path or path.lower().endswith(('.geojson', '.json', '.kml'))) }

templates:
  imports: from gnuradio import aiemusic
  make: aiemusic.locator(interval_s=${interval_s}, window_s=${window_s}, history_s=${history_s}, freq_gate_hz=${freq_gate_hz}, bias_deg=${bias_deg}, path=${path}, station=${site} or '', array=${array}, calibration=${calibration}, calibration_path=${calibration_path})
  callbacks:
  - |-
    % if site != 'None':
    aiemusic.try_change(lambda: self.${id}.set_station(${site}))
    % endif

documentation: |-
  Finds where emitters are, from the bearings of several stations or of one that moves. Wild bearings are left out, and a silent station holds nothing up.

  tracks: from any number of Bearing Trackers, or other Locators' sightings, directly or through ZMQ message blocks. Each needs a name of its own, a position and a heading.
  signatures: from this station's MUSIC block. They locate better than tracks, and calibrate an array that turns.
  words, emitters: from this station's Pulse Analyser or Emitter List.
  position, heading: this station's, as for the Bearing Tracker.
  sightings: what this station heard, with its position, for the map, the log or another Locator.
  calibration: connect it to the command of the MUSIC block, the Survey or the Pulse Analyser, and the bearings are corrected too.
  fixes: a dictionary for each update. Its keys are fix, state (new, updated, withdrawn), time_s, freq_hz, latitude_deg, longitude_deg, the 95% ellipse as major_m, minor_m and major_bearing_deg, num_bearings, stations, confidence, evidence_db, speed_m_s and course_deg.

  Interval: how often each fix is updated.
  Window: stations' bearings this close in time may be of one emitter.
  History: how long a moving station's bearings count.
  Frequency gate: frequencies this close are the same.
  Station bias: the steady error of a station's heading and calibration, which repeats do not average away.
  Map file (optional): a .geojson or .kml file that is replaced as the fixes change.
  Station: a Station variable, for what this block hears itself.
  Array, Calibration (optional): with either, words are located by their signatures.
  Save self-calibration (optional): a calibration file that is replaced as the array is better known.

file_format: 1
