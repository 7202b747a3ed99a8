namespace TcpKv.Services.Heartbeat;

/// <summary>A device as the admin port shows it.</summary>
internal sealed record Device(string Id, DateTime LastSeen, bool Online);

/// <summary>Part of the list of devices. <paramref name="Next"/> is where the list goes on, or null at its end.</summary>
internal sealed record DevicePage(IReadOnlyList<Device> Devices, ulong? Next);
