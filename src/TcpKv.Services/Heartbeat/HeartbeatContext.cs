using TcpKv.Services.Options;

namespace TcpKv.Services.Heartbeat;

/// <summary>What all connections of a heartbeat port share.</summary>
internal sealed record HeartbeatContext(
    DeviceTable Devices, HeartbeatReplies Replies, Action<Refusal> OnRefusal, bool KeepAlive, int MaxHeadBytes, BearerToken? Token = null);
