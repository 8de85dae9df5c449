# DBLP four-area: the research area of 4,057 authors, from papers, venues and terms.
# Data, labels and split: Li, Wen, Qian and Wang 2020 (GAHNE), github.com/seanlxh/GAHNE.
# The files are downloaded on first use; `data.root=DIR` reads them from a folder instead.
data:
  source: tables
  edges:
    - name: written_by
      file: paper_author.txt
      header: false
      skip: 3
      src: {type: paper, column: 0}
      dst: {type: author, column: 1}
    - name: published_at
      file: paper_conf.txt
      header: false
      skip: 3
      src: {type: paper, column: 0}
      dst: {type: venue, column: 1}
    - name: mentions
      file: paper_term.txt
      header: false
      skip: 3
      src: {type: paper, column: 0}
      dst: {type: term, column: 1}
  labels: {file: author_label.txt, header: false, type: author, id: 0, column: 1}
  split:  # 406 / 203 / 3,448
    train_ids: {file: all_label_train_id.txt, line: 1}
    test_ids: {file: all_label_test_id.txt, line: 1}
    valid: 0.3333  # of the training ids
  download:
    - url: https://raw.githubusercontent.com/seanlxh/GAHNE/71daad8cf454e9fbc26680ad1e13642165cd93eb/DBLP_four_area.zip
      sha256: 50fd34dc110965a6cea52773bbb341be616dd8b584cfede6886471d8d604d242
      folder: DBLP_four_area
model: {label_share: 0.95}  # chosen on validation; by default it is learned
