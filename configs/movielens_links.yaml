# MovieLens with no labels: which movies will a user rate?
# Data: GroupLens. Graph: Chen et al. 2019 (ActiveHNE).
# The files are downloaded on first use; `data.root=DIR` reads them from a folder instead.
data:
  source: tables
  edges:
    - name: directed_by
      file: movie_director.txt
      header: false
      skip: 3
      src: {type: movie, column: 0}
      dst: {type: director, column: 1}
    - name: written_by
      file: movie_writer.txt
      header: false
      skip: 3
      src: {type: movie, column: 0}
      dst: {type: writer, column: 1}
    - name: tagged
      file: movie_tag.txt
      header: false
      skip: 3
      src: {type: movie, column: 0}
      dst: {type: tag, column: 1}
    - name: rates
      file: user_movie_rating.txt
      header: false
      skip: 3
      src: {type: user, column: 0}
      dst: {type: movie, column: 1}
  download:
    - url: https://raw.githubusercontent.com/aDobeZ/CS249_Project/61c5f3eb9d713e66596005557d9d16a987afa4fc/data/MovieLens/movie_director.txt
      sha256: 9fa7667cbeb40cf1f48df933356505e7fc8a1f5b58f096a25427f493823fcde8
    - url: https://raw.githubusercontent.com/aDobeZ/CS249_Project/61c5f3eb9d713e66596005557d9d16a987afa4fc/data/MovieLens/movie_writer.txt
      sha256: b1f7aeb2d1668b95d2f098833a433ac9047e754afabc08b12fc73e4f3e7a6fc9
    - url: https://raw.githubusercontent.com/aDobeZ/CS249_Project/61c5f3eb9d713e66596005557d9d16a987afa4fc/data/MovieLens/movie_tag.txt
      sha256: 8be8ca60d211d9edaba290a636fc329dab7f4b945375aae7b06614ad524588ee
    - url: https://raw.githubusercontent.com/aDobeZ/CS249_Project/61c5f3eb9d713e66596005557d9d16a987afa4fc/data/MovieLens/user_movie_rating.txt
      sha256: daa295f0834a1ab5efcc4872381e451a9720eca622e9fd3f19845570f855fd46
link: {relations: [rates]}
