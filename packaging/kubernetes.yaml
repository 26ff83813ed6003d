# A group of three. Clients connect to ruddle:6379. Push the image to your registry, and name it below. Then:
#
#     kubectl create secret generic ruddle --from-literal=password="$(openssl rand -hex 32)"
#     kubectl apply --filename packaging/kubernetes.yaml

# For clients: any member that is ready.
apiVersion: v1
kind: Service
metadata:
  name: ruddle
spec:
  selector:
    app.kubernetes.io/name: ruddle
  ports:
    - name: redis
      port: 6379
      targetPort: redis
---
# The members' names for each other. None is ready before they have met, so the names cannot wait for that.
apiVersion: v1
kind: Service
metadata:
  name: ruddle-members
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ruddle
  ports:
    - name: redis
      port: 6379
      targetPort: redis
    - name: http
      port: 9121
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ruddle
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ruddle
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ruddle
spec:
  serviceName: ruddle-members
  # More replicas are not more members. Change the group with GROUP ADD and GROUP REMOVE.
  replicas: 3
  # The group forms when all three answer. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: ruddle
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ruddle
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ruddle
      containers:
        - name: ruddle
          image: ruddle:0.1.0
          args:
            - ruddle
            - --requirepass
            - $(REDISCLI_AUTH)
            - --masterauth
            - $(REDISCLI_AUTH)
            - --http-port
            - "9121"
            - --group-members
            - ruddle-0.ruddle-members:6379 ruddle-1.ruddle-members:6379 ruddle-2.ruddle-members:6379
          env:
            # Under this name it also logs in `kubectl exec ruddle-0 -- ruddle cli`.
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef:
                  name: ruddle
                  key: password
          ports:
            - name: redis
              containerPort: 6379
            - name: http
              containerPort: 9121
          # It answers while the data loads, so no startup probe is needed.
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 8Gi
