"""Full-size models: one class for each workload in workloads/applications*.py."""

from tfspeedup.asv.benchmark import WorkloadBenchmark


class actor_critic(WorkloadBenchmark):
    """What does it gain to act for 32 steps in a batch of CartPole games, and then learn (A2C)?"""

    workload = "actor_critic"


class gpt_decoding(WorkloadBenchmark):
    """What does it gain to generate 8 tokens after a prompt, with GPT-2 and a key-value cache?"""

    workload = "gpt_decoding"


class dcgan_training(WorkloadBenchmark):
    """What does a train step of DCGAN gain, with two networks and two optimizers?"""

    workload = "dcgan_training"


class keras_fit(WorkloadBenchmark):
    """What do run_eagerly, jit_compile and steps_per_execution do to 32 batches of model.fit?"""

    workload = "keras_fit"


class keras_predict(WorkloadBenchmark):
    """What do run_eagerly, jit_compile and steps_per_execution do to 32 batches of predict?"""

    workload = "keras_predict"


class bert_inference(WorkloadBenchmark):
    """What does inference with a BERT-base encoder gain, on 128 tokens?"""

    workload = "bert_inference"


class bert_training(WorkloadBenchmark):
    """What does a step of fine-tuning a BERT-base encoder with Adam gain, on 128 tokens?"""

    workload = "bert_training"


class bert_mixed_training(WorkloadBenchmark):
    """What does a step of fine-tuning BERT-base with SGD gain in mixed precision?"""

    workload = "bert_mixed_training"


class lstm_inference(WorkloadBenchmark):
    """What does scoring 35 words with a two-layer LSTM language model gain?"""

    workload = "lstm_inference"


class lstm_training(WorkloadBenchmark):
    """What does a train step of a two-layer LSTM language model gain, on 35 words?"""

    workload = "lstm_training"


class pinn_training(WorkloadBenchmark):
    """What does a train step of a physics-informed network gain, with its three nested tapes?"""

    workload = "pinn_training"


class recommender_inference(WorkloadBenchmark):
    """What does inference gain with DLRM, a recommender with 26 large embedding tables?"""

    workload = "recommender_inference"


class recommender_training(WorkloadBenchmark):
    """What does a train step of DLRM gain, with sparse updates to its 26 embedding tables?"""

    workload = "recommender_training"


class resnet50_inference(WorkloadBenchmark):
    """What does inference with ResNet-50 gain, on images of 224 by 224?"""

    workload = "resnet50_inference"


class resnet50_training(WorkloadBenchmark):
    """What does a train step of ResNet-50 gain, on images of 224 by 224?"""

    workload = "resnet50_training"


class mobilenet_inference(WorkloadBenchmark):
    """What does inference with MobileNetV2 gain, on images of 224 by 224?"""

    workload = "mobilenet_inference"


class mobilenet_training(WorkloadBenchmark):
    """What does a train step of MobileNetV2 gain, on images of 224 by 224?"""

    workload = "mobilenet_training"


class unet_inference(WorkloadBenchmark):
    """What does segmenting images of 128 by 128 with a U-Net gain?"""

    workload = "unet_inference"


class unet_training(WorkloadBenchmark):
    """What does a train step of a U-Net gain, on images of 128 by 128?"""

    workload = "unet_training"
