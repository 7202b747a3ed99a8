using System.Net;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Services.Heartbeat;
using TcpKv.Storage.Store;

namespace TcpKv.Services.Options;

/// <summary>The settings of one server. <see cref="OptionTable"/> says what each means and which values it takes.</summary>
internal sealed class ServerOptions
{
    private const int DefaultMaxDevices = 10_000_000;

    private int? _maxDevices;

    public ServerOptions()
    {
        MaxMemoryMb = Memory.StoreMb;
        Engine.MaxBufferMb = Memory.BufferMb;
        Engine.MaxThreads = Math.Min(Engine.MaxThreads, Memory.Threads);
    }

    public AvailableMemory Memory { get; } = AvailableMemory.OfThisProcess;

    /// <summary>The model, the address, and the limits that hold for every protocol.</summary>
    public TcpServerOptions Engine { get; } = new();

    public SecurityOptions Security { get; } = new();

    public ListenAddress Port { get; set; } = ListenAddress.From(7000);

    public ListenAddress CoTcpPort { get; set; } = ListenAddress.Off;

    public ListenAddress IngestPort { get; set; } = ListenAddress.Off;

    public ListenAddress HeartbeatPort { get; set; } = ListenAddress.Off;

    public int? AdminPort { get; set; }

    public IPAddress AdminAddress { get; set; } = IPAddress.Loopback;

    public bool HasStore => !Port.IsOff || !CoTcpPort.IsOff;

    public int MaxMemoryMb { get; set; }

    public Eviction Eviction { get; set; }

    public int MaxValueBytes { get; set; } = 1024 * 1024;

    public int ResponseDelayMs { get; set; }

    public int AckIntervalMs { get; set; } = 5;

    public string? IngestLog { get; set; }

    public bool DiscardIngest { get; set; }

    public int IngestLogRotateMb { get; set; }

    public int IngestLogKeepMb { get; set; }

    public bool HeartbeatKeepAlive { get; set; }

    public int MaxRequestSizeInByte { get; set; } = 8192;

    public int MaxDevices
    {
        get => _maxDevices ?? (int)Math.Clamp(Memory.DeviceBytes(HasStore) / DeviceTable.MaxBytesPerDevice, 1, DefaultMaxDevices);
        set => _maxDevices = value;
    }

    public int OfflineAfterSeconds { get; set; } = 90;

    public string? Config { get; set; }

    public LogLevel LogLevel { get; set; } = LogLevel.Information;

    public LogFormat LogFormat { get; set; }

    public bool ExitWithStdin { get; set; }

    public bool CheckHealth { get; set; }

    public ListenAddress AddressOf(ServicePortName port) => port switch
    {
        ServicePortName.Port => Port,
        ServicePortName.CoTcpPort => CoTcpPort,
        ServicePortName.IngestPort => IngestPort,
        _ => HeartbeatPort,
    };
}
