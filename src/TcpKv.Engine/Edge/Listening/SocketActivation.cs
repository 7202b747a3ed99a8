using System.Collections.Concurrent;
using System.Globalization;
using System.Net.Sockets;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Edge.Listening;

/// <summary>The sockets that systemd, or a program that follows it, has handed to this process in <c>LISTEN_FDS</c>. See sd_listen_fds(3).</summary>
internal sealed class SocketActivation
{
    private const int FirstDescriptor = 3;

    /// <summary>systemd's word for a socket that was given no name.</summary>
    private const string Unnamed = "unknown";

    // The sockets belong to the process, which may have several servers.
    private static readonly ConcurrentDictionary<string, bool> NamesInUse = new(StringComparer.OrdinalIgnoreCase);

    private readonly bool _lacksProcessId;

    /// <exception cref="TcpServerStartException">A variable is malformed, or they contradict each other.</exception>
    public SocketActivation(Func<string, string?> readVariable)
    {
        string? process = readVariable("LISTEN_PID"), count = readVariable("LISTEN_FDS");
        if (OperatingSystem.IsWindows() || string.IsNullOrEmpty(count) || count == "0") return;

        // A child inherits the variables without the sockets, and its own descriptors have the same numbers. Only the id tells them apart.
        _lacksProcessId = string.IsNullOrEmpty(process);
        if (_lacksProcessId) return;
        if (!int.TryParse(process, NumberStyles.None, CultureInfo.InvariantCulture, out int processId))
            throw new TcpServerStartException("LISTEN_PID must be a process id.");
        if (processId != Environment.ProcessId) return;
        if (!ushort.TryParse(count, NumberStyles.None, CultureInfo.InvariantCulture, out ushort sockets))
            throw new TcpServerStartException("LISTEN_FDS must be a number of sockets.");

        Names = readVariable("LISTEN_FDNAMES") is { Length: > 0 } names ? names.Split(':') : [.. Enumerable.Repeat(Unnamed, sockets)];
        if (Names.Count != sockets) throw new TcpServerStartException($"LISTEN_FDNAMES has {Names.Count} names for the {sockets} sockets of LISTEN_FDS.");

        for (int index = 0; index < sockets && Libc.IsSupportedLinux; index++) Libc.KeepFromChildren(FirstDescriptor + index);
    }

    /// <summary>One for each socket. Several may share a name.</summary>
    public IReadOnlyList<string> Names { get; } = [];

    /// <summary>The sockets of that name, in any letter case, or null. They stay open until the process ends.</summary>
    /// <exception cref="TcpServerStartException">One of them can't serve a port.</exception>
    public ListenAddress? Find(string name)
    {
        int[] descriptors = [.. Names.Index().Where(one => one.Item.Equals(name, StringComparison.OrdinalIgnoreCase)).Select(one => FirstDescriptor + one.Index)];
        if (descriptors.Length == 0) return null;

        NamesInUse[name] = true;
        try
        {
            return ListenAddress.From([.. descriptors.Select(Open)]);
        }
        catch (Exception error) when (error is ArgumentException or SocketException)
        {
            throw new TcpServerStartException($"Can't listen for {name} on descriptor {string.Join(" and ", descriptors)} of LISTEN_FDS: {error.Message}", error);
        }
    }

    /// <summary>Warns of sockets that no port has taken. It isn't an error, since they may be meant for Kestrel or for another server in this process.</summary>
    public void ReportUnused(EdgeLog log, IEnumerable<string> ports)
    {
        if (_lacksProcessId) log.ListenPidMissing();
        foreach (string name in Names.Except(NamesInUse.Keys, StringComparer.OrdinalIgnoreCase)) log.InheritedSocketUnused(name, string.Join(", ", ports));
    }

    private static InheritedSocket Open(int descriptor) => new(new Socket(new SafeSocketHandle(descriptor, ownsHandle: false)));
}
