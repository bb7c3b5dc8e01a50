# The image that launch/gke.sh builds, from its copy of the checkout and of the user's own files.
FROM python:3.12-slim
WORKDIR /code
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt --editable '.[tpu]'
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["python", "-m", "jaxgan.main"]
