id: aiemusic_bearing_feed
label: Bearing Feed
category: '[AIE MUSIC]'
flags: [python]

parameters:
- id: folder
  label: Folder
  dtype: string
  default: feed
- id: update_s
  label: Update period (s)
  dtype: real
  default: '0.5'
  hide: part

inputs:
- domain: message
  id: tracks

asserts:
- ${ "The feed needs a folder of its own, such as feed" and len(folder) > 0 }
- ${ "The update period must be positive" and update_s > 0 }

templates:
  imports: from gnuradio import aiemusic
  make: aiemusic.bearing_feed(${folder}, update_s=${update_s})

documentation: |-
  Keeps the two files that a KrakenSDR's software offers: doa.xml for DF-Aggregator, and DOA_value.html for the Kraken app. Each is replaced in one step. Those programs fetch them by HTTP, so serve the folder, for example with: python3 -m http.server 8081 -d feed

  tracks: from the Bearing Tracker. doa.xml has the strongest track, and is written only while the station has a position and a heading.

  Folder: made if it is missing.
  Update period: the shortest time between two writings.

file_format: 1
