# Yelp: the category of 2,614 businesses, from users, services, star levels and reservations.
# Data and labels: Yelp, packaged by librahu (HIN-Datasets-for-Recommendation-and-Network-Embedding).
# The files are downloaded on first use; `data.root=DIR` reads them from a folder instead.
data:
  source: tables
  edges:
    - name: reviewed_by
      file: business_user.txt
      header: false
      src: {type: business, column: 0}
      dst: {type: user, column: 1}
    - name: offers
      file: business_service.txt
      header: false
      src: {type: business, column: 0}
      dst: {type: service, column: 1}
    - name: rated
      file: business_stars.txt
      header: false
      src: {type: business, column: 0}
      dst: {type: stars, column: 1}
    - name: takes
      file: business_reservation.txt
      header: false
      src: {type: business, column: 0}
      dst: {type: reservation, column: 1}
  labels: {file: business_category.txt, header: false, type: business, id: 0, column: 1}
  split: {train: 0.3333, valid: 0.1667}
  download:
    - url: https://raw.githubusercontent.com/librahu/HIN-Datasets-for-Recommendation-and-Network-Embedding/cc05c484b628b08237f0a876fcebf99d736ccbea/Yelp_2/business_user.txt
      sha256: fa5828dca99a67116e032532bc4913303071a37f45ca27d7e131ec70b5efc822
    - url: https://raw.githubusercontent.com/librahu/HIN-Datasets-for-Recommendation-and-Network-Embedding/cc05c484b628b08237f0a876fcebf99d736ccbea/Yelp_2/business_service.txt
      sha256: 8ab7fd0eb3b67982b577bfd4d8e1a35e035b804143cb4e6993255f2c18c091d0
    - url: https://raw.githubusercontent.com/librahu/HIN-Datasets-for-Recommendation-and-Network-Embedding/cc05c484b628b08237f0a876fcebf99d736ccbea/Yelp_2/business_stars.txt
      sha256: 67d73d284dad2e4d2e3dc662e222ce051f7e95fa213b6df2393b1196f1e30b96
    - url: https://raw.githubusercontent.com/librahu/HIN-Datasets-for-Recommendation-and-Network-Embedding/cc05c484b628b08237f0a876fcebf99d736ccbea/Yelp_2/business_reservation.txt
      sha256: fed91330f982975159e9ab5785a1599f8192bfaa0fe3ff1517f2988f63f82899
    - url: https://raw.githubusercontent.com/librahu/HIN-Datasets-for-Recommendation-and-Network-Embedding/cc05c484b628b08237f0a876fcebf99d736ccbea/Yelp_2/business_category.txt
      sha256: b99773a2a504b61f19cb5afe484b0be2480d9658d63b768286dfce56a9c337fc
