# Added to compose.yaml, gives every GPU of the machine to one worker. Two workers would each count them all.
services:
  worker:
    image: fairfront:${TORCH_BUILD:?name a CUDA build of torch, such as cu130}
    deploy:
      replicas: 1
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
