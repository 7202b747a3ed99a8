using System.Net;
using TcpKv.Engine;
using TcpKv.Storage.Store;

namespace TcpKv.Services.Options;

/// <summary>The settings of one server. <see cref="OptionTable"/> says what each means and which values it takes.</summary>
internal sealed class ServerOptions
{
    private const long BytesPerMb = 1024 * 1024;

    /// <summary>The model, the address, and the limits that hold for every protocol.</summary>
    public TcpServerOptions Engine { get; } = new();

    public int Port { get; set; } = 7000;

    public int? CoTcpPort { get; set; }

    public int? IngestPort { get; set; }

    public int? HeartbeatPort { get; set; }

    public int? AdminPort { get; set; }

    public IPAddress AdminAddress { get; set; } = IPAddress.Loopback;

    // The runtime's figure follows a container's limit. The other half is for connections' buffers and devices.
    public int MaxMemoryMb { get; set; } = (int)(GC.GetGCMemoryInfo().TotalAvailableMemoryBytes / 2 / BytesPerMb);

    public Eviction Eviction { get; set; }

    public int MaxValueBytes { get; set; } = 1024 * 1024;

    public int ResponseDelayMs { get; set; }

    public int AckIntervalMs { get; set; } = 5;

    public string? IngestLog { get; set; }

    public int IngestLogRotateMb { get; set; }

    public int IngestLogKeepMb { get; set; }

    public bool HeartbeatKeepAlive { get; set; }

    public int MaxRequestSizeInByte { get; set; } = 8192;

    public int MaxDevices { get; set; } = 10_000_000;

    public int OfflineAfterSeconds { get; set; } = 90;

    public string? Config { get; set; }

    public bool ExitWithStdin { get; set; }

    public bool CheckHealth { get; set; }
}
