using System.Reflection;
using TcpKv.Engine;
using TcpKv.Services.Hosting;

namespace TcpKv.Services.Tests;

/// <summary>The services can see the engine's internals, for their hosting. Their handlers must do with what a user has.</summary>
public sealed class PublicApiOnlyTests
{
    [Theory]
    [InlineData("Kv")]
    [InlineData("CoTcp")]
    [InlineData("Ingest")]
    [InlineData("Heartbeat")]
    public void A_services_handlers_use_only_the_engines_public_api(string service)
    {
        // A service's own class only adds its ports to the host.
        Type[] types = Array.FindAll(
            typeof(ServerHost).Assembly.GetTypes(),
            type => type.Namespace == $"TcpKv.Services.{service}" && !type.FullName!.Contains($".{service}Service", StringComparison.Ordinal));

        Assert.Contains(types, type => type.IsSubclassOf(typeof(FrameHandler)));
        Assert.Equal("", string.Join('\n', types.SelectMany(InternalUses)));
    }

    [Fact]
    public void A_use_of_the_engines_internals_is_found() => Assert.NotEmpty(InternalUses(typeof(MemoryReturn)));

    private static IEnumerable<string> InternalUses(Type type) => CodeReferences.Of(type)
        .Where(member => member.Module == typeof(TcpServer).Module && !IsForUsers(member))
        .Select(member => $"{type} -> {member}");

    private static bool IsForUsers(MemberInfo member) => member
        is Type { IsVisible: true } or FieldInfo { IsPublic: true } or MethodBase { IsPublic: true } or MethodBase { IsFamily: true };
}
