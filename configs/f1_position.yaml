# Formula 1: a driver's mean finishing position in the next 60 days.
# The task is RelBench's driver-position (Robinson et al. 2024), and the tables are Ergast's (CC0).
# `python -m benchmarks.f1.tables DIR` downloads and dates them. Then train with `data.root=DIR`.
data:
  nodes:
    driver: {file: drivers.parquet, id: driverId, features: [nationality]}
    constructor: {file: constructors.parquet, id: constructorId, features: [nationality]}
    race: {file: races.parquet, id: raceId, features: [round], time: at}
    result:
      file: results.parquet
      id: resultId
      features: [grid, position, positionOrder, points, laps, {column: statusId, kind: category, vocabulary: 16}]
      time: at
    standing:
      file: driver_standings.parquet
      id: driverStandingsId
      features: [points, position, wins]
      time: at
    qualifying: {file: qualifying.parquet, id: qualifyId, features: [position], time: at}
  edges:
    - name: driven_by
      file: results.parquet
      src: {type: result, column: resultId}
      dst: {type: driver, column: driverId}
    - name: built_by
      file: results.parquet
      src: {type: result, column: resultId}
      dst: {type: constructor, column: constructorId}
    - name: in_race
      file: results.parquet
      src: {type: result, column: resultId}
      dst: {type: race, column: raceId}
    - name: standing_of
      file: driver_standings.parquet
      src: {type: standing, column: driverStandingsId}
      dst: {type: driver, column: driverId}
    - name: qualified_by
      file: qualifying.parquet
      src: {type: qualifying, column: qualifyId}
      dst: {type: driver, column: driverId}
  labels: {file: position.parquet, type: driver, id: driverId, column: position, time: time, horizon: 60}
  split: {valid_from: 2005-01-01, test_from: 2010-01-01}
task: regression
