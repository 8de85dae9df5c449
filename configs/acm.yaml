# ACM: the field of 4,019 papers, from their keywords, authors and subjects, with 10% of the labels.
# Data and labels: Wang et al. 2021 (HeCo), github.com/liun-online/HeCo.
# The files are downloaded on first use; `data.root=DIR` reads them from a folder instead.
data:
  source: tables
  nodes:
    paper: {features: [p_feat.npz]}  # no table: the papers are the rows, with ids 0, 1, ...
  edges:
    - name: written_by
      file: pa.txt
      header: false
      src: {type: paper, column: 0}
      dst: {type: author, column: 1}
    - name: about
      file: ps.txt
      header: false
      src: {type: paper, column: 0}
      dst: {type: subject, column: 1}
  labels: {file: labels.npy, type: paper, column: 0}
  split: {train: 0.1, valid: 0.1}
  download:
    - url: https://raw.githubusercontent.com/liun-online/HeCo/20e8ca2042838877b2c815279920218b6bbea1db/data/acm/p_feat.npz
      sha256: 9e1019dfceaaabb19ee5b5f09de3147ffbaa818b43c3fc3f92bdfaf4ed5f02f4
    - url: https://raw.githubusercontent.com/liun-online/HeCo/20e8ca2042838877b2c815279920218b6bbea1db/data/acm/pa.txt
      sha256: e67385fc13c3b3b624d81de7eb6e4245d9aeafa063c5466c6fab0f151bcb84d6
    - url: https://raw.githubusercontent.com/liun-online/HeCo/20e8ca2042838877b2c815279920218b6bbea1db/data/acm/ps.txt
      sha256: 3da7615ef5567c5f7f1ab9ec770c4b4b8b6a54790baa1cda3d4499329dfc22d5
    - url: https://raw.githubusercontent.com/liun-online/HeCo/20e8ca2042838877b2c815279920218b6bbea1db/data/acm/labels.npy
      sha256: 019284b3e6a58fc8ebd432fb99aaaf183ad41dbf56b8ca7af0b56dca9dd844b5
