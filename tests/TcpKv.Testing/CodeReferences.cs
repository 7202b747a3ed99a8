using System.Reflection;
using System.Reflection.Emit;

namespace TcpKv.Testing;

/// <summary>Reads from compiled code what a type uses, for the tests that hold the layers apart. Constants leave no trace there.</summary>
public static class CodeReferences
{
    private const BindingFlags Declared =
        BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.Instance | BindingFlags.Static | BindingFlags.DeclaredOnly;

    private static readonly Dictionary<short, OpCode> Codes =
        typeof(OpCodes).GetFields().Select(field => (OpCode)field.GetValue(null)!).ToDictionary(code => code.Value);

    /// <summary>Each use of one namespace, or of those inside it, by another, as "user -> used".</summary>
    public static List<string> Between(Assembly assembly, string user, string used)
    {
        Type[] users = Array.FindAll(assembly.GetTypes(), type => IsIn(type, user));
        if (users.Length == 0 || !assembly.GetTypes().Any(type => IsIn(type, used)))
            throw new ArgumentException($"{user} or {used} has no types.");

        return [.. users.SelectMany(type => Of(type).OfType<Type>().Where(other => IsIn(other, used)).Select(other => $"{type} -> {other}"))];
    }

    /// <summary>The types, methods and fields that the type's declarations and code name.</summary>
    public static IEnumerable<MemberInfo> Of(Type type)
    {
        IEnumerable<MethodBase> methods = type.GetMethods(Declared).Concat<MethodBase>(type.GetConstructors(Declared));
        MemberInfo?[] members = [type.BaseType, .. type.GetInterfaces(), .. type.GetFields(Declared), .. methods, .. methods.SelectMany(Operands)];
        return members.SelectMany(Expand).Distinct();
    }

    private static bool IsIn(Type type, string space) => $"{type.Namespace}.".StartsWith(space + ".", StringComparison.Ordinal);

    private static IEnumerable<MemberInfo> Expand(MemberInfo? member)
    {
        IEnumerable<Type?> named = member switch
        {
            Type type => [type.GetElementType(), .. type.GenericTypeArguments],
            FieldInfo field => [field.DeclaringType, field.FieldType],
            MethodBase method =>
                [method.DeclaringType, (method as MethodInfo)?.ReturnType, .. method.GetParameters().Select(parameter => parameter.ParameterType)],
            _ => [],
        };
        IEnumerable<MemberInfo> inner = named.SelectMany(Expand);
        return member is null or Type { HasElementType: true } or Type { IsGenericParameter: true } ? inner : inner.Append(member);
    }

    private static IEnumerable<MemberInfo?> Operands(MethodBase method)
    {
        byte[] body = method.GetMethodBody()?.GetILAsByteArray() ?? [];
        for (int at = 0; at < body.Length;)
        {
            OpCode code = Codes[body[at] == 0xFE ? (short)(0xFE00 | body[at + 1]) : body[at]];
            at += code.Size;
            if (code.OperandType is OperandType.InlineField or OperandType.InlineMethod or OperandType.InlineType or OperandType.InlineTok)
            {
                yield return method.Module.ResolveMember(
                    BitConverter.ToInt32(body, at), method.DeclaringType!.GetGenericArguments(), method.IsGenericMethod ? method.GetGenericArguments() : null);
            }
            at += code.OperandType switch
            {
                OperandType.InlineNone => 0,
                OperandType.ShortInlineBrTarget or OperandType.ShortInlineI or OperandType.ShortInlineVar => 1,
                OperandType.InlineVar => 2,
                OperandType.InlineI8 or OperandType.InlineR => 8,
                OperandType.InlineSwitch => 4 + 4 * BitConverter.ToInt32(body, at),
                _ => 4,
            };
        }
    }
}
